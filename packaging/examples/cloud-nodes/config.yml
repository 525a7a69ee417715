# Settings for cloud-nodes, to copy to /etc/cloud-nodes/config.yml. See docs/cloud.md.
Name: lab
EC2: {Region: eu-west-1}
LSF: {}
Dispatcher: {URL: "http://localhost:9009", Token: the-dispatchers-management-token}
Limits: {PricePerHour: 10}
Pools:
  main:
    Types: # Sizes as the scheduler will see them, and your own prices.
      m7i.xlarge: {CPUs: 4, Memory: 15G, Price: 0.23, SpotPrice: 0.12}
      r7i.4xlarge: {CPUs: 16, Memory: 122G, Price: 1.19, SpotPrice: 0.6}
    Zones: [subnet-0123456789abcdef0]
    Markets: [on-demand] # Before you add spot, set LSF.SpotResource for the dispatcher.
    MaxNodes: 20
    Machine:
      Image: ami-0123456789abcdef0
      Disk: 100G
      SecurityGroups: [sg-0123456789abcdef0]
      UserData: lsf-node.sh
