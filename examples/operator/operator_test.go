package main

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSchemaRefusesABadPageName(t *testing.T) {
	if err := cluster.Create(t.Context(), website("default", "home", "About Us")); !apierrors.IsInvalid(err) {
		t.Errorf("got %v, want Invalid", err)
	}
}

func TestWebhookDefaultsTheTitle(t *testing.T) {
	if site := publish(t, "home"); site.Spec.Title != "shop" {
		t.Errorf("the title is %q, want the name", site.Spec.Title)
	}
}

func TestWebhookKeepsTheHomePage(t *testing.T) {
	site := publish(t, "home")
	site.Spec.Pages = []string{"about"}
	if err := cluster.Update(t.Context(), site); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `must include "home"`) {
		t.Errorf("got %v, want the webhook's refusal", err)
	}
}

func TestPagesFollowTheSpec(t *testing.T) {
	site := publish(t, "home", "about")
	if pages := pagesOf(t, site); len(pages) != 2 {
		t.Fatalf("got %d pages, want 2", len(pages))
	}
	site.Spec = WebsiteSpec{Title: "Fish & Chips", Pages: []string{"home"}}
	check(t, cluster.Update(t.Context(), site))
	eventually(t, "one page is left, with the new title", func() bool {
		pages := pagesOf(t, site)
		return len(pages) == 1 && pages[0].Data["index.html"] == "<h1>Fish &amp; Chips: home</h1>"
	})
}

func TestOwnerReferenceBringsADeletedPageBack(t *testing.T) {
	site := publish(t, "home")
	deleted := pagesOf(t, site)[0]
	check(t, cluster.Delete(t.Context(), &deleted))
	eventually(t, "the Website owns a new page", func() bool {
		pages := pagesOf(t, site)
		return len(pages) == 1 && pages[0].UID != deleted.UID && metav1.IsControlledBy(&pages[0], site)
	})
}
