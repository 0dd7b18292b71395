// Package profiling serves pprof for the host and for each plugin. It leaves authorization to the chain.
package profiling

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strconv"
	"time"

	"github.com/gorilla/mux"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Root is where the profiles are.
const Root = "/debug/pprof/"

// Plugins reaches the plugins' processes. Its errors are gRPC statuses.
type Plugins interface {
	Profile(ctx context.Context, plugin string, request *bulkheadv1.ProfileRequest, out io.Writer) error
}

// defaultSeconds lists the profiles that are recorded over time, with net/http/pprof's defaults.
var defaultSeconds = map[string]string{"profile": "30", "trace": "1"}

var httpCodes = map[codes.Code]int{
	codes.NotFound: http.StatusNotFound, codes.InvalidArgument: http.StatusBadRequest,
	codes.Aborted: http.StatusConflict,
}

// Route leaves out pprof's cmdline page, since --set can hold a password.
func Route(router *mux.Router, plugins Plugins) {
	router.Path("/debug/pprof").Handler(http.RedirectHandler(Root, http.StatusFound))
	router.Path(Root + "profile").HandlerFunc(pprof.Profile)
	router.Path(Root + "symbol").HandlerFunc(pprof.Symbol)
	router.Path(Root + "trace").HandlerFunc(pprof.Trace)
	router.Path(Root + "plugins/{plugin}/{profile}").HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		servePlugin(w, r, plugins)
	})
	router.PathPrefix(Root).HandlerFunc(pprof.Index)
}

func servePlugin(w http.ResponseWriter, r *http.Request, plugins Plugins) {
	out := &startedWriter{Writer: w}
	request, err := parse(mux.Vars(r)["profile"], r.URL.Query())
	if err == nil {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Type", "application/octet-stream")
		if request.GetDebug() > 0 {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		}
		err = plugins.Profile(r.Context(), mux.Vars(r)["plugin"], request, out)
	}
	switch {
	case err == nil:
	case out.started:
		panic(http.ErrAbortHandler)
	default:
		w.Header().Set("X-Go-Pprof", "1") // With this, go tool pprof shows the message.
		http.Error(w, status.Convert(err).Message(), cmp.Or(httpCodes[status.Code(err)], http.StatusServiceUnavailable))
	}
}

func parse(name string, query url.Values) (*bulkheadv1.ProfileRequest, error) {
	if query.Has("seconds") && defaultSeconds[name] == "" {
		return nil, status.Error(codes.InvalidArgument,
			"for a plugin, only profile and trace take seconds; take two profiles, and compare them with -diff_base")
	}
	numbers := map[string]uint64{}
	for key, otherwise := range map[string]string{"seconds": defaultSeconds[name], "debug": "", "gc": ""} {
		var err error
		if numbers[key], err = strconv.ParseUint(cmp.Or(query.Get(key), otherwise, "0"), 10, 16); err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "%s must be a whole number from 0 to 65535", key)
		}
	}
	return &bulkheadv1.ProfileRequest{
		Name: name, DurationNanos: int64(numbers["seconds"]) * int64(time.Second), Debug: int32(numbers["debug"]),
		Collect: numbers["gc"] > 0,
	}, nil
}

type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(data []byte) (int, error) {
	w.started = true
	return w.Writer.Write(data)
}
