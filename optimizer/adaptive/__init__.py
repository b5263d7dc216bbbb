"""The adaptive policy: each second, each signal predicts its queues under every permitted change of stage."""
