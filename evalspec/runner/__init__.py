"""Carries out a compiled spec: scheduling, resume, budgets and interrupts."""
