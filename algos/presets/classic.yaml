# Small, textbook forms of A3C and DQN. docs/a3c.md and docs/dqn.md describe them.
a3c:
  env: CircularPongClassic-v0
  tuned: false
  native: false
  workers: 8
  sync: true
  envs: 1
  rollout: 20
  steps: 160000  # 1,000 updates
  hidden: [10, 10, 10, 10]
  value_hidden: []
  activation: relu
  normalize_observations: whiten
  advantage_floor: 0.05
  noise_hold: 1
  novelty_weight: 0
  damp_time_limits: false
  advantage_envs: 1
  gamma: 0.95
  gae_lambda: 1.0
  lr: 1e-3
  lr_decay_updates: 0
  beta1: 0.9
  adam_epsilon: 1e-8
  random_action_updates: 500

dqn:
  tuned: false
  envs: 16
  hidden: [256, 256]
  rollout: 4
  replay_ratio: 4
  replay_start: 1000
  epsilon_steps: 50000
  n_step: 1
  double: false
  dueling: false
  prioritized: false
  loss: squared
  epsilon_end: 0.05
  epsilon_spread: 1
  target_updates: 50
  lr: 1e-3
  lr_decay_updates: 2000
  average_share: 0.1
