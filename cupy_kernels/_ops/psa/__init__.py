"""Point-wise spatial attention (PSANet; Zhao et al., ECCV 2018)."""
