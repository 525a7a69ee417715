# A site's config.yml, as a template. Every secret here is made up.
Clusters:
  zzzzz:
    SystemRootToken: {{.RootToken}}
    ManagementToken: {{.ManagementToken}}
    Collections:
      BlobSigningKey: blobSigningKey0123456789abcdefghijklmnopqrstuvwxyz
    Containers:
      RuntimeEngine: singularity
      CrunchRunArgumentsList: ["--broken-node-hook=/opt/site/it's broken"]
      CloudVMs:
        PollInterval: {{.Poll}}
      LSF:
        BsubSudoUser: "{{.SudoUser}}"
    Login:
      PAM: {Enable: true}
{{- with .Database}}
    PostgreSQL:
      Connection:
{{- range $keyword, $value := .}}
        {{$keyword}}: {{printf "%q" $value}}
{{- end}}
{{- end}}
    Services:
      Controller:
        ExternalURL: {{.Controller}}
      DispatchLSF: &dispatchers
        InternalURLs:
{{- range .Addresses}}
          "http://{{.}}": {}
{{- end}}
      DispatchCloud: *dispatchers
    SystemLogs:
      LogLevel: debug
    TLS:
      Insecure: true
