# Random pushes cancel out, and never reach the flag, unless each is held for a while.
dqn:
  total_envs: 128
  rollout: 4
  replay_ratio: 4
  prioritized: false
  lr_decay_updates: 2000
  average_share: 0.1
  epsilon_end: 0.1
  epsilon_hold: 10
  epsilon_steps: 100000
  target_updates: 100
