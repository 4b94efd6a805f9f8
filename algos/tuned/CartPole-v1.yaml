a3c:
  rollout: 32
  lr: 1e-2
  lr_decay_updates: 100
  value_weight: 3
