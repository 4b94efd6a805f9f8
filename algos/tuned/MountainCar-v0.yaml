# Random pushes cancel out, and never reach the flag, unless each is held for a while.
dqn:
  epsilon_hold: 10
  epsilon_steps: 100000
  target_updates: 100
