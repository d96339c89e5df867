# An autoscaling cluster on AWS, for Ray's launcher. First set the image (built from
# cluster/Dockerfile and pushed where the nodes can pull it), the region, and ImageId. Ray's default AMI
# has an NVIDIA driver older than the 580 that torch needs. This prints the id of a current one:
#   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text \
#     --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
# Then:
#   ray up cluster/launcher.yaml
#   ray rsync-up cluster/launcher.yaml data.csv /home/ray/data.csv
#   ray exec cluster/launcher.yaml 'rayimb tune data.csv --target y --out runs/first --address auto'
#   ray rsync-down cluster/launcher.yaml /home/ray/runs/ runs/
#   ray down cluster/launcher.yaml
cluster_name: rayimb
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayimb:0.1.0
  container_name: rayimb
  run_options:
    - --ulimit nofile=65536:65536

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # The head's cores are reserved for the driver.
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &ami ami-REPLACE
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256}
  gpu:
    min_workers: 1
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    # Ray selects the NVIDIA runtime, but exposes no device. Docker rejects this option on a node without GPUs.
    docker:
      worker_run_options: [--gpus all]
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *ami
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      InstanceType: c6i.4xlarge
      ImageId: *ami
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# The image has every dependency. The default commands would install another version of Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
