"""Update rules, the distributed mini-batch loop, and regret."""
