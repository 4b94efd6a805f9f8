# A short horizon learns to return the ball within seconds. Only a long one counts the cost of
# losing, and it needs a policy that is trained as it will be played: nearly always greedily.
a3c: &a3c
  total_envs: 1024
  rollout: 32
  stagger: 200
  gamma: 0.998
  gae_lambda: 0.98
  gae_lambda_start: 0.6
  anneal_updates: 1000
  greedy_share: 0.93
  lr: 8e-3
  lr_decay_updates: 250
  beta1: 0.3
  beta2: 0.98
  entropy_weight: 0.005
  advantage_floor: 0
  value_hidden: []
  normalize_observations: whiten
  activation: relu

ppo:
  <<: *a3c
  epochs: 2
  minibatch: 16384
  anneal_updates: 600
  lr: 5e-3
  lr_decay_updates: 200

# Its policy drifts for as long as the rate lets it, in swings that outlast a short mean.
dqn:
  total_envs: 1024
  stagger: 200
  n_step: 32
  rollout: 4
  replay_ratio: 1
  prioritized: false
  replay_size: 200000
  gamma: 0.998
  gamma_start: 0.97
  anneal_updates: 2000
  lr: 5e-3
  lr_decay_updates: 400
  lr_floor: 0.005
  average_share: 0.3
  beta1: 0.8
  epsilon_end: 0.05
  epsilon_spread: 3
  epsilon_hold: 6
  epsilon_steps: 1000000

# Its returns include the random steps, so many of them teach it to leave a margin at the paddle.
nstep-q:
  total_envs: 512
  rollout: 16
  stagger: 200
  gamma: 0.995
  gamma_start: 0.98
  anneal_updates: 3000
  lr: 5e-3
  lr_decay_updates: 500
  beta1: 0.85
  target_updates: 5
  epsilon_end: 0.65
  epsilon_spread: 1
  epsilon_hold: 6
  epsilon_steps: 700000
