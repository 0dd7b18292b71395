package calls

import (
	"time"

	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Question is a message that carries a call.
type Question interface {
	GetId() uint64
	GetTimeoutNanos() int64
}

// Answer is a message that names the call it answers.
type Answer interface{ GetId() uint64 }

// request and response are what a stream carries, towards the server and back.
type (
	request[Q any] interface {
		GetCalls() []Q
		GetCancel() []uint64
	}
	response[A any] interface {
		GetAnswers() []A
		GetDraining() bool
	}
)

// Protocol is a contract's stream: its method, and how to fill in its messages.
type Protocol[Q Question, A Answer] struct {
	method   string
	request  func(calls []Q, cancel []uint64) request[Q]
	response func(answers []A, draining bool) response[A]
	// stamp writes the id and the time left, 0 for no limit, into a call.
	stamp func(call Q, id uint64, timeout time.Duration)
}

// Storage is the storage contract's Exchange.
var Storage = &Protocol[*pb.StorageCall, *pb.StorageAnswer]{
	method: pb.StorageService_Exchange_FullMethodName,
	request: func(calls []*pb.StorageCall, cancel []uint64) request[*pb.StorageCall] {
		return &pb.ExchangeRequest{Calls: calls, Cancel: cancel}
	},
	response: func(answers []*pb.StorageAnswer, draining bool) response[*pb.StorageAnswer] {
		return &pb.ExchangeResponse{Answers: answers, Draining: draining}
	},
	stamp: func(c *pb.StorageCall, id uint64, left time.Duration) { c.Id, c.TimeoutNanos = id, int64(left) },
}

// Cache is the cache contract's Lookup.
var Cache = &Protocol[*pb.CacheCall, *pb.CacheAnswer]{
	method: pb.CacheService_Lookup_FullMethodName,
	request: func(calls []*pb.CacheCall, cancel []uint64) request[*pb.CacheCall] {
		return &pb.CacheLookupRequest{Calls: calls, Cancel: cancel}
	},
	response: func(answers []*pb.CacheAnswer, draining bool) response[*pb.CacheAnswer] {
		return &pb.CacheLookupResponse{Answers: answers, Draining: draining}
	},
	stamp: func(c *pb.CacheCall, id uint64, left time.Duration) { c.Id, c.TimeoutNanos = id, int64(left) },
}

// Allocator is the allocator contract's Exchange.
var Allocator = &Protocol[*pb.AllocatorCall, *pb.AllocatorAnswer]{
	method: pb.AllocatorService_Exchange_FullMethodName,
	request: func(calls []*pb.AllocatorCall, cancel []uint64) request[*pb.AllocatorCall] {
		return &pb.AllocatorServiceExchangeRequest{Calls: calls, Cancel: cancel}
	},
	response: func(answers []*pb.AllocatorAnswer, draining bool) response[*pb.AllocatorAnswer] {
		return &pb.AllocatorServiceExchangeResponse{Answers: answers, Draining: draining}
	},
	stamp: func(c *pb.AllocatorCall, id uint64, left time.Duration) { c.Id, c.TimeoutNanos = id, int64(left) },
}
