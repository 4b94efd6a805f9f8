a3c:
  gamma: 0.95
