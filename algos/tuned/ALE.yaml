# For every Atari game. Evaluation is kept small, because a game takes thousands of costly steps.
a3c: &atari
  eval_episodes: 3
  eval_max_steps: 27000

ppo: *atari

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
