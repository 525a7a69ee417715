version 1.1

task square {
  input {
    String image
    File heading
    Int n
  }
  command <<<
    echo "$(cat ~{heading}) $((~{n} * ~{n}))" >square.txt
  >>>
  output { File result = "square.txt" }
  runtime {
    container: image
    memory: "1 GiB"
  }
}

task gather {
  input {
    String image
    Array[File] parts
  }
  command <<<
    cat ~{sep(" ", parts)}
  >>>
  output { String text = sep(",", read_lines(stdout())) }
  runtime {
    container: image
    memory: "1 GiB"
  }
}

workflow squares {
  input {
    String image
    File heading
  }
  scatter (n in [2, 3]) {
    call square { input: image, heading, n }
  }
  call gather { input: image, parts = square.result }
  output { String text = gather.text }
}
