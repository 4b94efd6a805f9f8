# For every Atari game. Evaluation is kept small, because a game takes thousands of costly steps.
a3c: &atari
  eval_episodes: 3
  eval_max_steps: 27000

# Late in a game's training mistakes are rare, and it takes long rollouts to tell them from noise.
ppo:
  <<: *atari
  rollout: 128
  gae_lambda: 0.9
  lr_decay_updates: 3500

nstep-q: &q
  <<: *atari
  hidden: [256]
  lr: 5e-4
  lr_decay_updates: 20000
  target_updates: 100
  epsilon_steps: 100000

dqn:
  <<: *q
  n_step: 3
  replay_size: 100000
