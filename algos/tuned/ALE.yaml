# For every Atari game. Evaluation is kept small, because a game takes thousands of costly steps.
a3c: &atari
  eval_episodes: 3
  eval_max_steps: 27000

# With less entropy or a quicker fall of the rate, PPO settles early for the first tactic that works.
# The large weight on the value keeps the policy's steps small while the features go on learning.
ppo:
  <<: *atari
  hidden: [256, 256]
  epochs: 2
  gamma: 0.98
  gae_lambda: 0.94
  value_weight: 4
  entropy_weight: 0.02
  lr: 2e-3
  lr_decay_updates: 7000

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
