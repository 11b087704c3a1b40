"""Rule induction: synthesizes rules from labels and predictions, and scores and selects them."""
