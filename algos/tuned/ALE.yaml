# For every Atari game. These are customary values for Atari, not the result of a search.
a3c: &atari
  hidden: [512]
  total_envs: 16
  rollout: 8
  lr: 5e-4
  lr_decay_updates: 0
  eval_episodes: 3
  eval_max_steps: 27000

ppo:
  <<: *atari
  rollout: 128

nstep-q: &q
  <<: *atari
  lr: 1e-4
  target_updates: 500
  epsilon_steps: 1000000

dqn:
  <<: *q
  rollout: 1
  n_step: 3
