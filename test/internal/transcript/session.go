package transcript

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	requestTimeout = time.Minute
	retryInterval  = 20 * time.Millisecond
	// How long to wait for an event or for the condition of "until".
	defaultTimeout = 20 * time.Second
	// How many events a read to the end takes before it gives up.
	longestWatch = 100
)

// Session plays one script's steps in order against one server.
type Session struct {
	server  string
	client  *http.Client
	timeout time.Duration
	saved   variables
	streams map[string]*stream
	masker  *masker
	past    history
	// certified holds a client for each certificate.
	certified map[string]*http.Client
}

// NewSession returns a session in which $(ns) is the given name.
func NewSession(server harness.Endpoint, namespace string) *Session {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(server.CA)
	return &Session{
		server: server.URL,
		client: &http.Client{
			Timeout:       requestTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				TLSClientConfig:    &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
				ForceAttemptHTTP2:  true,
				DisableCompression: true,
			},
		},
		timeout: defaultTimeout,
		saved:   variables{"ns": namespace},
		streams: map[string]*stream{},
		masker:  newMasker(strings.TrimPrefix(server.URL, "https://")),
		past:    history{},
	}
}

// Close ends the session's watches and connections.
func (s *Session) Close() {
	for _, open := range s.streams {
		open.close()
	}
	s.client.CloseIdleConnections()
	for _, client := range s.certified {
		client.CloseIdleConnections()
	}
}

// Play carries out a step and returns its masked answer. If there is an error too, the answer is
// what came before it.
func (s *Session) Play(ctx context.Context, step *Step) ([]string, error) {
	if step.Method == "READ" {
		return s.read(step)
	}
	deadline := time.Now().Add(s.timeout)
	for {
		got, err := s.exchange(ctx, step)
		if err != nil {
			return nil, err
		}
		if step.until == "" || got.satisfies(step.until) {
			return s.show(step, got), s.save(step, got.lookUp)
		}
		if time.Now().After(deadline) {
			return s.show(step, got), fmt.Errorf("no answer met \"until %s\" within %s", step.until, s.timeout)
		}
		time.Sleep(retryInterval)
	}
}

func (s *Session) exchange(ctx context.Context, step *Step) (*answer, error) {
	request, err := step.request(ctx, s.server, s.saved)
	if err != nil {
		return nil, err
	}
	response, err := s.send(step, request) //nolint:bodyclose // readAnswer or Close does
	if err != nil {
		return nil, err
	}
	if step.open == "" || response.StatusCode != http.StatusOK {
		return readAnswer(response)
	}
	if earlier := s.streams[step.open]; earlier != nil {
		earlier.close()
	}
	s.streams[step.open] = &stream{response: response}
	return &answer{code: response.StatusCode, header: response.Header}, nil
}

func (s *Session) save(step *Step, lookUp func(path string) (string, bool)) error {
	var problems []error
	for name, path := range step.saves {
		if value, found := lookUp(path); found {
			s.saved[name] = value
		} else {
			problems = append(problems, fmt.Errorf("the answer has no %s to save", path))
		}
	}
	return errors.Join(problems...)
}

func (s *Session) show(step *Step, got *answer) []string {
	var body []string
	if step.view.form != formHead {
		body = s.showBody(step, got)
	}
	// The body comes first, since it tells the masker whose names and UIDs the headers mention.
	head := got.head()
	for i, line := range head {
		head[i] = step.view.mask(s.masker.text(line))
	}
	return append(head, body...)
}

func (s *Session) showBody(step *Step, got *answer) []string {
	document := got.document()
	if document != nil {
		s.masker.document(document)
	}
	if document == nil || step.view.form == formRaw {
		return textLines(step.view.mask(s.masker.text(string(got.body))))
	}
	return append(got.layout(), s.showDocument(step, document)...)
}

func (s *Session) showDocument(step *Step, document *node) []string {
	// The servers disagree on a marked answer, so later ones must not be shown relative to it.
	if len(step.Marks) > 0 {
		return step.view.lines(document, nil)
	}
	return step.view.lines(document, s.past)
}

// read carries out "READ NAME COUNT" or "READ NAME end". Values are saved from the last event.
func (s *Session) read(step *Step) ([]string, error) {
	name, amount, _ := strings.Cut(step.Target, " ")
	open := s.streams[name]
	if open == nil {
		return nil, fmt.Errorf("no watch named %q is open", name)
	}
	count, err := strconv.Atoi(amount)
	if amount == "end" {
		count = longestWatch
	} else if err != nil || count < 1 {
		return nil, fmt.Errorf("READ takes a watch's name and then a count or \"end\", not %q", amount)
	}
	var lines []string
	var saveErr error
	for range count {
		event, err := open.next(s.timeout)
		if isEnd(err) {
			return append(lines, "(end)"), saveErr
		} else if err != nil {
			return lines, err
		}
		saveErr = s.save(step, func(path string) (string, bool) { return lookUp(event, path) })
		s.masker.document(event)
		lines = append(lines, nest("- ", s.showDocument(step, event))...)
	}
	return lines, saveErr
}
