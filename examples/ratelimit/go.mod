module example.com/ratelimit

go 1.26.0

require github.com/bulkhead-project/bulkhead/sdk v0.0.0

replace github.com/bulkhead-project/bulkhead/sdk => ../../sdk
