from stats import median

assert median([3, 1, 2]) == 2, "odd count"
