# For `ray up`, on machines that you can reach by SSH. Fill in the addresses, the user, and the path
# of your checkout. Each machine needs Python 3.11 and the cluster's token in ~/.ray/auth_token.
cluster_name: rondel

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu

min_workers: 2
max_workers: 2

file_mounts:
  ~/rondel-requirements.txt: ./requirements.txt

setup_commands:
  - python3.11 -m venv ~/rondel-venv
  - ~/rondel-venv/bin/pip install -r ~/rondel-requirements.txt

head_start_ray_commands:
  - >-
    . ~/rondel-venv/bin/activate && export RAY_AUTH_MODE=token &&
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - >-
    . ~/rondel-venv/bin/activate && export RAY_AUTH_MODE=token &&
    ray start --address=$RAY_HEAD_IP:6379
