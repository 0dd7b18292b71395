package kube

import (
	"errors"
	"io"
	"net/http"
)

// maxStatusBytes bounds what an extension server's refusal can make a plugin hold.
const maxStatusBytes = 1 << 20

// Status is a refusal by the API. One that came without a Status object has only a Code and a Message.
type Status struct {
	Code int `json:"code"`
	// Reason is one of Kubernetes' words, such as AlreadyExists.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Details struct {
		// Name is that of the object in question.
		Name string `json:"name"`
	} `json:"details"`
}

func (s *Status) Error() string { return s.Message }

func refusal(request Request, response *http.Response) *Status {
	var sent struct {
		Kind string `json:"kind"`
		Status
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes))
	if err != nil || decode(body, &sent) != nil || sent.Kind != "Status" {
		sent.Status = Status{Message: request.name() + ": " + response.Status}
	}
	sent.Code = response.StatusCode
	return &sent.Status
}

// StatusOf returns the refusal in err, or a zero Status if there is none.
func StatusOf(err error) Status {
	if status, found := errors.AsType[*Status](err); found {
		return *status
	}
	return Status{}
}

// IsAbsent reports whether err says that the named object does not exist. A 404 that names no object
// says only that the path is not served, as after a change of versions.
func IsAbsent(err error, name string) bool {
	status := StatusOf(err)
	return status.Code == http.StatusNotFound && status.Details.Name == name
}

// IgnoreAbsent returns nil in the place of an error that [IsAbsent].
func IgnoreAbsent(err error, name string) error {
	if IsAbsent(err, name) {
		return nil
	}
	return err
}

// IgnoreOvertaken returns nil in the place of a 409 or a 404. It suits a write to a mirrored object: someone
// else changed or deleted that first, and the mirror will report it.
func IgnoreOvertaken(err error) error {
	if code := StatusOf(err).Code; code == http.StatusConflict || code == http.StatusNotFound {
		return nil
	}
	return err
}
