package respond

import (
	"bufio"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// Smaller bodies are not worth compressing.
	gzipThreshold = 128 << 10
	// Each write to an HTTP/2 response is a hand-off between goroutines, so pieces are gathered first.
	bufferSize = 64 << 10
)

var (
	buffers     = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferSize) }}
	compressors = sync.Pool{New: func() any {
		compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
		return compressor
	}}
)

// Object answers with object, converted to version, in the media type that the client prefers.
func Object(w http.ResponseWriter, r *http.Request, serializers runtime.NegotiatedSerializer,
	version schema.GroupVersion, code int, object runtime.Object) {
	media, err := Negotiate(r, serializers.SupportedMediaTypes(), nil)
	if err != nil {
		Error(w, r, err)
		return
	}
	body, err := runtime.Encode(serializers.EncoderForVersion(media.Encoder(), version), object)
	if err != nil {
		Error(w, r, err)
		return
	}
	Bytes(w, r, code, media.MediaType, body)
}

// Bytes answers with the concatenation of pieces. A client that has gone is not an error.
func Bytes(w http.ResponseWriter, r *http.Request, code int, contentType string, pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	stream := Begin(w, code, contentType, compressOrDeclare(w, r, size))
	if stream.Write(pieces...) == nil {
		_ = stream.Flush()
	}
	stream.Release()
}

// compressOrDeclare reports whether a body of that size is to be compressed, and if not sets its length.
func compressOrDeclare(w http.ResponseWriter, r *http.Request, size int) bool {
	compress := size > gzipThreshold && AcceptsGzip(r)
	if !compress {
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	return compress
}

// AcceptsGzip reports whether the client can read a compressed body.
func AcceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		if strings.TrimSpace(coding) == "gzip" {
			return true
		}
	}
	return false
}

// Stream is a response body written piece by piece. It borrows its buffers between a Write and the
// next Flush, so an idle watch holds none.
type Stream struct {
	w          http.ResponseWriter
	compress   bool
	buffer     *bufio.Writer
	compressor *gzip.Writer
}

// Begin writes the header. The caller must Release the stream.
func Begin(w http.ResponseWriter, code int, contentType string, compress bool) *Stream {
	writeHeader(w, code, contentType, compress)
	return &Stream{w: w, compress: compress}
}

func writeHeader(w http.ResponseWriter, code int, contentType string, compressed bool) {
	w.Header().Set("Content-Type", contentType)
	if compressed {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Add("Vary", "Accept-Encoding")
	}
	w.WriteHeader(code)
}

// Write appends pieces to the body.
func (s *Stream) Write(pieces ...[]byte) error {
	if s.buffer == nil {
		s.buffer = buffers.Get().(*bufio.Writer)
		s.buffer.Reset(s.w)
		if s.compress {
			s.compressor = compressors.Get().(*gzip.Writer)
			s.compressor.Reset(s.buffer)
		}
	}
	var sink io.Writer = s.buffer
	if s.compress {
		sink = s.compressor
	}
	for _, piece := range pieces {
		if _, err := sink.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Flush hands all that was written to the response writer. It ends the current gzip member;
// readers take a series of members as one stream.
func (s *Stream) Flush() error {
	if s.buffer == nil {
		return nil
	}
	defer s.Release()
	if s.compress {
		// Without a sync point, Go's reader holds a member's last bytes until the next member begins.
		if err := s.compressor.Flush(); err != nil {
			return err
		}
		if err := s.compressor.Close(); err != nil {
			return err
		}
	}
	return s.buffer.Flush()
}

// Release gives the buffers back, dropping whatever was not flushed.
func (s *Stream) Release() {
	if s.compressor != nil {
		s.compressor.Reset(nil)
		compressors.Put(s.compressor)
	}
	if s.buffer != nil {
		s.buffer.Reset(nil)
		buffers.Put(s.buffer)
	}
	s.buffer, s.compressor = nil, nil
}
