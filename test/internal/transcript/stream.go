package transcript

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// stream is the body of an open watch.
type stream struct {
	response *http.Response
	reader   *bufio.Reader // made at the first read, since even gzip's header may be slow to come
}

// next returns the next event, or io.EOF at a clean end. After any error the stream is of no more use.
func (s *stream) next(timeout time.Duration) (*node, error) {
	timer := time.AfterFunc(timeout, s.close)
	data, err := s.readEvent()
	if !timer.Stop() {
		return nil, errors.New("neither an event nor the end came in time")
	}
	if err != nil {
		return nil, err
	}
	event, err := parseJSON(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %q", err, data)
	}
	return event, nil
}

func (s *stream) readEvent() ([]byte, error) {
	if s.reader == nil {
		body, err := decompressed(s.response)
		if err != nil {
			return nil, err
		}
		s.reader = bufio.NewReader(body)
	}
	if strings.HasPrefix(s.response.Header.Get("Content-Type"), protobufType) {
		return readProtobufEvent(s.reader)
	}
	line, err := s.reader.ReadBytes('\n')
	if err != nil && len(line) > 0 {
		return nil, fmt.Errorf("an event does not end its line: %q", line)
	}
	return line, err
}

func (s *stream) close() { _ = s.response.Body.Close() }

func isEnd(err error) bool { return errors.Is(err, io.EOF) }
