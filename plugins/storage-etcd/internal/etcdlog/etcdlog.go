// Package etcdlog sends etcd's zap logs to hclog.
package etcdlog

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// routine are warnings that an operator can do nothing about: they concern listeners and users that
// the embedded etcd does not have, or errors that are also returned to the caller.
var routine = map[string]bool{
	"Running http and grpc server on single port. This is not recommended for production.": true,
	"simple token is not cryptographically signed":                                         true,
	"apply request took too long":                                                          true,
	// cut off by a stop, and tried again
	"failed to update cluster version":                         true,
	"failed to apply request":                                  true,
	"retrying of unary invoker failed":                         true,
	"retrying of unary invoker failed to fetch new auth token": true,
	"clientv3/retry_interceptor: getToken failed":              true,
}

// earlyElection is how raft declines an election that a starting member calls too soon.
const earlyElection = "cannot campaign at term"

// New returns a zap logger that writes to logger. What etcd deems information is a trace here.
func New(logger hclog.Logger) *zap.Logger {
	return zap.New(core{logger.Named("etcd")})
}

type core struct{ logger hclog.Logger }

func (c core) Enabled(level zapcore.Level) bool {
	return level >= zapcore.WarnLevel || level == zapcore.InfoLevel && c.logger.IsTrace()
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.logger.With(arguments(fields)...)}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) && levelOf(entry) >= c.logger.GetLevel() {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := levelOf(entry)
	if slices.ContainsFunc(fields, precedesFirstCommit) {
		level = min(level, hclog.Debug)
	}
	c.logger.Log(level, entry.Message, arguments(fields)...)
	return nil
}

// precedesFirstCommit recognizes a new member that reads its schema version before its first
// commit. etcd tries again by itself.
func precedesFirstCommit(field zapcore.Field) bool {
	err, isError := field.Interface.(error)
	return isError && strings.HasSuffix(err.Error(), "missing term information")
}

func (core) Sync() error { return nil }

func levelOf(entry zapcore.Entry) hclog.Level {
	switch {
	case entry.Level < zapcore.WarnLevel:
		return hclog.Trace
	case routine[entry.Message], strings.Contains(entry.Message, earlyElection):
		return hclog.Debug
	case entry.Level == zapcore.WarnLevel:
		return hclog.Warn
	}
	return hclog.Error
}

func arguments(fields []zapcore.Field) []any {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		pairs = append(pairs, key, encoder.Fields[key])
	}
	return pairs
}
