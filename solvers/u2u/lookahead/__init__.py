"""`lookahead`, which plans over sampled fading."""
