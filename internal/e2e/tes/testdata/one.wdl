version 1.0

workflow one {
  input { String image  String script  String memory = "1 GB" }
  call step { input: image = image, script = script, memory = memory }
}

task step {
  input { String image  String script  String memory }
  command <<< ~{script} >>>
  output { File? optional = "optional" }
  runtime { docker: image  memory: memory }
}
