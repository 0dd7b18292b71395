module example.com/ratelimit

go 1.26.0
