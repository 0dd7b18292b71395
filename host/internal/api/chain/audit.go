package chain

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"

	auditlog "github.com/bulkhead-project/bulkhead/host/internal/access/audit"
)

// Audit says which requests are recorded, and where. With no Policy, none is.
type Audit struct {
	Policy audit.PolicyRuleEvaluator
	Sink   audit.Sink
}

// begin fills in a request's event. It returns nil if the policy wants none.
func (a Audit) begin(r *http.Request) (*audit.AuditContext, error) {
	ctx := r.Context()
	asked, err := filters.GetAuthorizerAttributes(ctx)
	if err != nil {
		return nil, err
	}
	event, rule := audit.AuditContextFrom(ctx), a.Policy.EvaluatePolicyRule(asked)
	audit.ObservePolicyLevel(ctx, rule.Level)
	if err := event.Init(rule, a.Sink); err != nil || !event.Enabled() {
		return nil, err
	}
	received, _ := request.ReceivedTimestampFrom(ctx)
	audit.LogRequestMetadata(ctx, r, received, asked)
	return event, nil
}

// around serves next, through record if the request has an event.
func (a Audit) around(next http.Handler, record func(*auditedWriter, *http.Request)) http.Handler {
	if a.Policy == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch event, err := a.begin(r); {
		case err != nil:
			internalError(w, r, fmt.Errorf("failed to create audit event: %w", err))
		case event == nil:
			next.ServeHTTP(w, r)
		default:
			record(&auditedWriter{trackedWriter: trackedWriter{ResponseWriter: w}, ctx: r.Context(), event: event}, r)
		}
	})
}

// refusal records a request that failed authentication, and so never reaches the stage. It gets one event.
func (a Audit) refusal(refuse http.Handler) http.Handler {
	return a.around(refuse, func(w *auditedWriter, r *http.Request) {
		w.reportsStart = true
		refuse.ServeHTTP(w, r)
	})
}

func (a Audit) stage(next http.Handler) http.Handler {
	return a.around(next, func(w *auditedWriter, r *http.Request) {
		w.reportsStart = LongRunning(infoOf(r))
		w.event.ProcessEventStage(w.ctx, auditapi.StageRequestReceived)
		returned := false
		defer func() {
			// The panic is not recovered here, so that it keeps its stack for the log.
			if !returned {
				w.event.SetEventResponseStatus(&metav1.Status{
					Code: http.StatusInternalServerError, Status: metav1.StatusFailure,
					Reason: metav1.StatusReasonInternalError, Message: "the response was aborted",
				})
				w.event.ProcessEventStage(w.ctx, auditapi.StagePanic)
			}
		}()
		next.ServeHTTP(w, r)
		returned = true
		if !w.noted {
			w.event.SetEventResponseStatus(&metav1.Status{
				Status: metav1.StatusSuccess, Message: "Connection closed early",
			})
			w.note(http.StatusOK)
		}
		w.event.ProcessEventStage(w.ctx, auditapi.StageResponseComplete)
	})
}

// auditedWriter puts the response's status code in the event.
type auditedWriter struct {
	trackedWriter
	ctx          context.Context
	event        *audit.AuditContext
	reportsStart bool
	noted        bool
}

func (w *auditedWriter) note(code int) {
	if w.noted {
		return
	}
	w.noted = true
	w.event.SetEventResponseStatusCode(int32(code))
	if w.reportsStart {
		w.event.ProcessEventStage(w.ctx, auditapi.StageResponseStarted)
	}
}

func (w *auditedWriter) WriteHeader(code int) {
	w.note(code)
	w.trackedWriter.WriteHeader(code)
}

func (w *auditedWriter) Write(data []byte) (int, error) {
	w.note(http.StatusOK)
	return w.trackedWriter.Write(data)
}

func (w *auditedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := w.trackedWriter.Hijack()
	if err == nil {
		w.note(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

// annotateDecision says in a request's event what authorization decided, and why.
func annotateDecision(ctx context.Context, decision authorizer.Decision, reason string, err error) {
	const decisionKey, reasonKey = auditlog.DecisionKey, "authorization.k8s.io/reason"
	switch {
	case decision == authorizer.DecisionAllow:
		audit.AddAuditAnnotations(ctx, decisionKey, "allow", reasonKey, reason)
	case err != nil:
		audit.AddAuditAnnotation(ctx, reasonKey, "internal error")
	default:
		audit.AddAuditAnnotations(ctx, decisionKey, "forbid", reasonKey, reason)
	}
}
