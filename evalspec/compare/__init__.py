"""Is B really better than A, and can this grader be trusted?"""
