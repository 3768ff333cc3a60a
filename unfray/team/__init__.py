"""Roles at work: the state and the steps of a team."""
