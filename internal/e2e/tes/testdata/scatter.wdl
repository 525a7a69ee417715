version 1.0

workflow squares {
  input { String image  File heading }
  scatter (n in [1, 2, 3]) { call square { input: image = image, n = n } }
  call gather { input: image = image, heading = heading, parts = flatten(square.parts) }
  output { Array[String] lines = gather.lines }
}

task square {
  input { String image  Int n }
  command <<< echo $((~{n} * ~{n})) >square.part >>>
  output { Array[File] parts = glob("*.part") }
  runtime { docker: image  cpu: 1  memory: "1 GB"  time_limit: "30m" }
}

task gather {
  input { String image  File heading  Array[File] parts }
  command <<< cat ~{heading} ~{sep=" " parts} >>>
  output { Array[String] lines = read_lines(stdout()) }
  runtime { docker: image }
}
