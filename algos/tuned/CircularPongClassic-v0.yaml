# Whitening is what brings out the ball's direction.
a3c:
  total_envs: 512
  rollout: 16
  stagger: 200
  anneal_updates: 3000
  greedy_share: 0.5
  gae_lambda: 0.9
  lr: 5e-3
  lr_decay_updates: 500
  value_weight: 2
  entropy_weight: 0.001
  advantage_floor: 0
  value_hidden: []
  activation: relu
  normalize_observations: whiten
  gamma: 0.99
