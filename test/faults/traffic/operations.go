package traffic

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

func (c *Client) collection(verb, key string) *rest.Request {
	return c.api.Verb(verb).Namespace(metav1.NamespaceDefault).Resource(history.ResourceOf(key))
}

func (c *Client) object(verb, key string) *rest.Request {
	return c.collection(verb, key).Name(nameOf(key))
}

func (c *Client) write(kind history.Kind, key string) history.Operation {
	return history.Operation{Kind: kind, Key: key, Token: fmt.Sprint("w", c.traffic.tokens.Add(1))}
}

// CreateAccount pads the object with so many bytes.
func (c *Client) CreateAccount(key string, padding int) history.Operation {
	metadata := metav1.ObjectMeta{Name: nameOf(key), Annotations: map[string]string{"padding": strings.Repeat("x", padding)}}
	return c.create(key, &corev1.ServiceAccount{ObjectMeta: metadata})
}

// createService leaves an empty clusterIP, or a nodePort of 0, to the allocator.
func (c *Client) createService(key, clusterIP string, nodePort int32) history.Operation {
	return c.create(key, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: nameOf(key)},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, ClusterIP: clusterIP, Ports: []corev1.ServicePort{{Port: 80, NodePort: nodePort}}},
	})
}

func (c *Client) create(key string, object runtime.Object) history.Operation {
	o := c.write(history.Create, key)
	stamp(object, o.Token)
	o, _ = c.do(o, c.collection("POST", key).Body(object))
	return o
}

// replace reads the object, and writes it back on the condition that it has not changed. A Service
// gives up its node port or takes one.
func (c *Client) replace(key string) history.Operation {
	read, object := c.do(history.Operation{Kind: history.Get, Key: key}, c.object("GET", key))
	if read.Outcome != history.Done {
		return read
	}
	o := c.write(history.Replace, key)
	o.IfRevision = read.Revision
	stamp(object, o.Token)
	if service, ok := object.(*corev1.Service); ok {
		if service.Spec.Type == corev1.ServiceTypeNodePort {
			service.Spec.Type = corev1.ServiceTypeClusterIP
		} else {
			service.Spec.Type = corev1.ServiceTypeNodePort
		}
	}
	o, _ = c.do(o, c.object("PUT", key).Body(object))
	return o
}

// appendTo is the write that does harm if it is repeated.
func (c *Client) appendTo(key string) history.Operation {
	o := c.write(history.Append, key)
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": %q}}]`, o.Token)
	o, _ = c.do(o, c.object("PATCH", key).SetHeader("Content-Type", string(types.JSONPatchType)).Body(patch))
	return o
}

// Delete removes the object.
func (c *Client) Delete(key string) history.Operation {
	o, _ := c.do(history.Operation{Kind: history.Delete, Key: key}, c.object("DELETE", key))
	return o
}

// Get is a current read.
func (c *Client) Get(key string) history.Operation {
	o, _ := c.do(history.Operation{Kind: history.Get, Key: key}, c.object("GET", key))
	return o
}

// List is a current read.
func (c *Client) List(resource string) history.Operation {
	o, _ := c.do(history.Operation{Kind: history.List, Key: resource}, c.collection("GET", resource))
	return o
}

func (c *Client) staleList(resource string) history.Operation {
	o, _ := c.do(history.Operation{Kind: history.StaleList, Key: resource}, c.collection("GET", resource).Param("resourceVersion", "0"))
	return o
}

// StreamList is a current list of accounts, taken as an informer takes it: from a watch's initial events.
func (c *Client) StreamList() history.Operation {
	request := c.collection("GET", history.Accounts).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("sendInitialEvents", "true").Param("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	o, _ := c.record(history.Operation{Kind: history.List, Key: history.Accounts}, func(ctx context.Context) (runtime.Object, error) {
		events, err := request.Watch(ctx)
		if err != nil {
			return nil, err
		}
		defer events.Stop()
		list := &corev1.ServiceAccountList{}
		for event := range events.ResultChan() {
			account, ok := event.Object.(*corev1.ServiceAccount)
			switch {
			case !ok:
				return nil, apierrors.FromObject(event.Object)
			case event.Type == watch.Bookmark:
				list.ResourceVersion = account.ResourceVersion
				return list, nil
			}
			list.Items = append(list.Items, *account)
		}
		return nil, errors.New("the watch ended among its initial events")
	})
	return o
}

func (c *Client) discover(path string) history.Operation {
	o, _ := c.record(history.Operation{Kind: history.Discover, Key: path}, func(ctx context.Context) (runtime.Object, error) {
		return nil, c.api.Get().AbsPath(path).Do(ctx).Error()
	})
	return o
}
