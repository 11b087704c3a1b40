"""The log's events: their actions, their upcasting, and the state that is folded from them."""
