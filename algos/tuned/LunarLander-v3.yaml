a3c:
  gamma: 0.995
  rollout: 32
dqn:
  gamma: 0.995
  rollout: 8
  replay_ratio: 8
