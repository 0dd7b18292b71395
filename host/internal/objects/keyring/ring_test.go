package keyring

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// run gives a test a clock of its own, so that its sleeps take no time.
func run(t *testing.T, name string, test func(*testing.T, *cluster)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newCluster(t)) }) })
}

func settle() {
	time.Sleep(3 * interval)
	synctest.Wait()
}

func TestWhichHostsJoin(t *testing.T) {
	run(t, "with the cluster key alone", func(t *testing.T, c *cluster) {
		first := c.start(t.TempDir())
		wantSame(t, first, c.start(dirWith(t, first.dir, keyFileName)))
		if got := names(t, first.dir); got != "ca.crt ca.key cluster.key keyring service-account.key" {
			t.Errorf("the files are %s", got)
		}
	})
	run(t, "with the cluster key and the copy", func(t *testing.T, c *cluster) {
		first := c.start(t.TempDir())
		want := first.Keys().digest
		second := c.start(dirWith(t, first.dir, keyFileName, copyName))
		settle()
		if wantSame(t, first, second); first.Keys().digest != want {
			t.Error("the cluster's keys were replaced")
		}
	})
	run(t, "with the files that the released docs name", func(t *testing.T, c *cluster) {
		first := c.start(t.TempDir())
		wantSame(t, first, c.start(dirWith(t, first.dir, pemNames...)))
	})
	run(t, "with a shared signing key, and a CA each", func(t *testing.T, c *cluster) {
		c.put(prefix+"/namespaces/default", []byte("data"))
		signing := pkiFile(releasedDir(t), accountKeyName)
		one, other := served(t, dirWith(t, releasedDir(t), pemNames[:2]...)), served(t, dirWith(t, releasedDir(t), pemNames[:2]...))
		own, err := readPrivateKey(Authority, pkiFile(other, authorityKeyName))
		must(t, err)
		first, err := c.try(one, signing)
		must(t, err)
		second, err := c.try(other, signing)
		must(t, err)
		settle()
		wantSame(t, first, second)
		if !first.accepts(Authority, own.ID) || first.current(Authority) == own.ID || first.current(Account)+first.current(Sealing) != "" {
			t.Errorf("the keys are %+v", first.Keys().contents.Keys)
		}
	})
	run(t, "none with other keys, and nothing is written", func(t *testing.T, c *cluster) {
		first, stranger := c.start(t.TempDir()), newCluster(t).start(t.TempDir())
		wrongKey := dirWith(t, first.dir, pemNames...)
		copyFiles(t, stranger.dir, wrongKey, keyFileName)
		damaged := dirWith(t, first.dir, pemNames...)
		must(t, os.WriteFile(KeyFile(damaged), []byte(strings.Replace(files(t, first.dir)[keyFileName], "Id: ", "Id: 0", 1)), 0o600))
		first.stop()
		before, _ := c.Revision(t.Context())
		for dir, want := range map[string]string{
			t.TempDir(): "is missing", releasedDir(t): "is missing", stranger.dir: stranger.current(Cluster), wrongKey: stranger.current(Cluster),
			dirWith(t, first.dir, append(pemNames[:3:3], copyName)...): "is missing", damaged: "is damaged",
		} {
			had := files(t, dir)
			_, err := c.try(dir, "")
			wantError(t, err, KeyFile(dir), want)
			if after, _ := c.Revision(t.Context()); after != before || !maps.Equal(had, files(t, dir)) || !errors.Is(err, ErrWrongKey) {
				t.Errorf("%v, and yet something was written", err)
			}
		}
	})
	run(t, "a released host whose keys differed keeps them accepted", func(t *testing.T, c *cluster) {
		first, dir := c.start(releasedDir(t)), releasedDir(t)
		own, err := readPrivateKey(Account, pkiFile(dir, accountKeyName))
		must(t, err)
		copyFiles(t, first.dir, dir, keyFileName)
		second := c.start(dir)
		settle()
		wantSame(t, first, second)
		if !first.accepts(Account, own.ID) || first.current(Account) == own.ID || len(first.Keys().Of(Authority)) != 2 {
			t.Errorf("the keys are %+v", first.Keys().contents.Keys)
		}
	})
	run(t, "a run in memory does not make another's store sealed", func(t *testing.T, c *cluster) {
		c.put(prefix+"/namespaces/default", []byte("data"))
		earlier := newCluster(t).start(t.TempDir())
		earlier.stop()
		if h := c.start(earlier.dir); h.current(Sealing) != "" || h.current(Authority) != earlier.current(Authority) {
			t.Errorf("the keys are %+v", h.Keys().contents.Keys)
		}
	})
	run(t, "stray keys of a new host are set aside, and not trusted", func(t *testing.T, c *cluster) {
		first, dir := c.start(t.TempDir()), dirWith(t, releasedDir(t), pemNames...)
		copyFiles(t, first.dir, dir, keyFileName)
		wantSame(t, first, c.start(dir))
		if got := names(t, dir); strings.Count(got, ".replaced-") != 3 || len(first.Keys().Of(Authority)) != 1 {
			t.Errorf("the files are %s", got)
		}
	})
}

func TestHostsThatRaceToFound(t *testing.T) {
	race := func(t *testing.T, c *cluster, winnerDir, loserDir string) (winner, loser *host, err error) {
		c.intercept(func(write storage.Write) (storage.Outcome, error) {
			c.commit.Store(nil)
			winner = c.start(winnerDir)
			return c.Store.Commit(t.Context(), write)
		})
		loser, err = c.try(loserDir, "")
		return winner, loser, err
	}
	run(t, "arrive at one key", func(t *testing.T, c *cluster) {
		dir := releasedDir(t)
		winner, loser, err := race(t, c, dir, dirWith(t, dir, pemNames...))
		must(t, err)
		wantSame(t, winner, loser)
	})
	run(t, "or one is refused, and has no key to mistake", func(t *testing.T, c *cluster) {
		dir := t.TempDir()
		_, _, err := race(t, c, t.TempDir(), dir)
		if wantError(t, err, "cluster.key is missing"); names(t, dir) != "" {
			t.Errorf("it has %s", names(t, dir))
		}
	})
}

func TestAFirstStartSurvivesEveryInterruption(t *testing.T) {
	for name, applied := range map[string]bool{"before the commit": false, "after the commit": true} {
		run(t, name, func(t *testing.T, c *cluster) {
			dir := t.TempDir()
			c.intercept(func(write storage.Write) (storage.Outcome, error) {
				if applied {
					_, _ = c.Store.Commit(t.Context(), write)
				}
				return storage.Outcome{}, errors.New("killed")
			})
			_, err := c.try(dir, "")
			wantError(t, err, "killed")
			c.commit.Store(nil)
			if h := c.start(dir); h.current(Sealing) == "" || strings.Contains(names(t, dir), pending) {
				t.Errorf("the files are %s", names(t, dir))
			}
		})
	}
	run(t, "a lost answer", func(t *testing.T, c *cluster) {
		c.intercept(func(write storage.Write) (storage.Outcome, error) {
			c.commit.Store(nil)
			_, _ = c.Store.Commit(t.Context(), write)
			return storage.Outcome{}, storage.ErrOutcomeUnknown
		})
		first := c.start(t.TempDir())
		wantSame(t, first, c.start(dirWith(t, first.dir, keyFileName)))
	})
	run(t, "a full store", func(t *testing.T, c *cluster) {
		c.put(prefix+"/namespaces/default", []byte("data"))
		c.intercept(func(storage.Write) (storage.Outcome, error) { return storage.Outcome{}, storage.ErrFull })
		first := c.start(t.TempDir())
		first.stop()
		again := c.start(first.dir)
		if again.Founded() || again.current(Authority) != first.current(Authority) || again.current(Account) != first.current(Account) {
			t.Fatal("the keys did not last")
		}
		c.commit.Store(nil)
		settle()
		wantSame(t, again, c.start(dirWith(t, first.dir, keyFileName)))
	})
}

func TestFilesThatACrashLeftHalfWrittenAreNoEdits(t *testing.T) {
	for _, missing := range [][]string{nil, pemNames[:1], pemNames[:2], pemNames[2:], pemNames} {
		run(t, strings.Join(missing, "+"), func(t *testing.T, c *cluster) {
			h := c.start(t.TempDir())
			old := dirWith(t, h.dir, append(pemNames[:3:3], keyFileName, copyName)...)
			h.rotate(t, Authority)
			h.rotate(t, Account)
			want := h.Keys().digest
			must(t, os.WriteFile(pkiFile(old, copyName+pending), c.record(), 0o600))
			for _, name := range missing {
				must(t, os.Remove(pkiFile(old, name)))
			}
			if wantSame(t, h, c.start(old)); h.Keys().digest != want || names(t, old) != names(t, h.dir) {
				t.Errorf("the keys changed, or the files are %s", names(t, old))
			}
		})
	}
}

func TestARotationWaitsForEveryLiveHost(t *testing.T) {
	for _, kind := range Kinds {
		run(t, string(kind), func(t *testing.T, c *cluster) {
			first := c.start(t.TempDir())
			second := c.start(dirWith(t, first.dir, keyFileName))
			before := first.current(kind)
			second.broken.Store(true)
			ctx, cancel := context.WithTimeout(t.Context(), 3*hostTTL)
			defer cancel()
			_, err := first.Rotate(ctx, kind, func(string) {})
			if wantError(t, err, second.link.Self.Name); first.current(kind) != before || second.current(kind) != before {
				t.Fatal("a key is in use that a host lacks")
			}
			first.stop()
			second.broken.Store(false)
			settle()
			if second.current(kind) == before || !second.accepts(kind, before) {
				t.Fatal("the other host did not finish the rotation")
			}
			wantSame(t, second, c.start(first.dir))
		})
	}
	run(t, "but not for a dead one", func(t *testing.T, c *cluster) {
		first := c.start(t.TempDir())
		killed, err := c.open(dirWith(t, first.dir, keyFileName), "")
		must(t, err)
		must(t, killed.Settle(t.Context()))
		began := time.Now()
		if first.rotate(t, Cluster); time.Since(began) < hostTTL {
			t.Error("it was not waited for while it could be alive")
		}
		_, err = c.try(killed.dir, "")
		wantError(t, err, first.current(Cluster)+" is needed")
		_, err = c.try(dirWith(t, first.dir, pemNames...), "")
		wantError(t, err, "cluster.key is missing")
		copyFiles(t, first.dir, killed.dir, keyFileName)
		wantSame(t, first, c.start(killed.dir))
	})
	run(t, "and is refused beside a released one", func(t *testing.T, c *cluster) {
		c.put(prefix+"/namespaces/default", []byte("data"))
		c.released.Store(true)
		h := c.start(releasedDir(t))
		_, err := h.Rotate(t.Context(), Account, func(string) {})
		wantError(t, err, "earlier release")
		time.AfterFunc(time.Minute, func() { c.released.Store(false) })
		if must(t, h.AwaitUpgrade(t.Context())); c.released.Load() {
			t.Fatal("the released host was not waited for")
		}
		key, err := h.Begin(t.Context(), Sealing)
		must(t, err)
		if again, err := h.Begin(t.Context(), Sealing); err != nil || again.ID != key.ID || key.ID == "" {
			t.Errorf("got %s and then %s, %v", key.ID, again.ID, err)
		}
	})
}

func TestARewoundStoreGetsItsKeysBack(t *testing.T) {
	for name, running := range map[string]bool{"running": true, "stopped": false} {
		for to, rewound := range map[string]func([]byte) []byte{
			"earlier": func(record []byte) []byte { return record },
			"none":    func([]byte) []byte { return nil },
			"damaged": func([]byte) []byte { return []byte("{") },
		} {
			run(t, name+" "+to, func(t *testing.T, c *cluster) {
				c.put(prefix+"/namespaces/default", []byte("data"))
				h := c.start(served(t, t.TempDir()))
				earlier, retired := c.record(), h.current(Authority)
				for _, kind := range Kinds {
					h.rotate(t, kind)
				}
				_, err := h.Retire(t.Context(), Authority, false, func(string) {})
				must(t, err)
				want := h.Keys().digest
				if !running {
					h.stop()
				}
				if c.put(RecordKey(prefix), rewound(earlier)); !running {
					h = c.start(h.dir)
				}
				settle()
				if next := c.start(dirWith(t, h.dir, keyFileName)); next.Keys().digest != want || next.accepts(Authority, retired) {
					t.Error("the store lacks a key, or has one that was retired")
				}
			})
		}
	}
}

func TestARescuedFolderLosesNoSealingKey(t *testing.T) {
	for name, record := range map[string][]byte{"none": nil, "damaged": []byte("{")} {
		run(t, name, func(t *testing.T, c *cluster) {
			first := c.start(t.TempDir())
			first.stop()
			c.put(prefix+"/namespaces/default", []byte("data"))
			c.put(RecordKey(prefix), record)
			rescued := c.start(dirWith(t, first.dir, append(pemNames[:3:3], keyFileName, copyName)...))
			if next := c.start(dirWith(t, rescued.dir, keyFileName)); !next.accepts(Sealing, first.current(Sealing)) {
				t.Error("the key of the stored Secrets is gone")
			}
		})
	}
}

func TestEditsOfTheFilesReachEveryHost(t *testing.T) {
	for name, restart := range map[string]bool{"reload": false, "restart": true} {
		run(t, name, func(t *testing.T, c *cluster) {
			h := c.start(t.TempDir())
			other := c.start(dirWith(t, h.dir, keyFileName))
			edit := func(change func()) {
				if restart {
					h.stop()
				}
				change()
				if settle(); restart {
					h = c.start(h.dir)
				} else {
					h.reload(t)
				}
				settle()
				wantSame(t, h, other)
			}
			account, authority, old := h.current(Account), h.current(Authority), pkiFile(h.dir, "service-account-old.key")
			edit(func() { must(t, os.Rename(pkiFile(h.dir, accountKeyName), old)) })
			if other.current(Account) == account || !other.accepts(Account, account) {
				t.Fatal("renaming the key did not rotate it")
			}
			kept := dirWith(t, h.dir, "service-account-old.key")
			edit(func() { must(t, os.Remove(old)) })
			if other.accepts(Account, account) {
				t.Fatal("removing the key left it accepted")
			}
			edit(func() { copyFiles(t, kept, h.dir, "service-account-old.key") })
			if other.accepts(Account, account) || names(t, other.dir) != names(t, h.dir) {
				t.Fatalf("the key that was put back is accepted, or stays in %s", names(t, other.dir))
			}
			certificate := files(t, h.dir)[authorityCertName]
			edit(func() { must(t, os.Remove(pkiFile(h.dir, authorityCertName))) })
			if other.current(Authority) != authority || files(t, other.dir)[authorityCertName] == certificate {
				t.Fatal("removing the certificate did not renew it")
			}
			edit(func() { copyFiles(t, releasedDir(t), h.dir, pemNames[:2]...) })
			if other.accepts(Authority, authority) {
				t.Fatal("the replaced CA is accepted")
			}
		})
	}
}

func TestDamagedFilesAreReportedAndLeftAlone(t *testing.T) {
	run(t, "", func(t *testing.T, c *cluster) {
		first, other := c.start(t.TempDir()), files(t, releasedDir(t))
		for _, bad := range []struct{ name, content, want string }{
			{authorityCertName, "junk", "holds no CA certificate"},
			{authorityKeyName, "", "holds no unencrypted PEM private key"},
			{authorityKeyName, other[authorityKeyName], "is not the key of"},
			{accountKeyName, "junk", "holds no unencrypted PEM private key"},
			{keyFileName, other[authorityKeyName], "is no Bulkhead cluster key"},
			{keyFileName, strings.Replace(files(t, first.dir)[keyFileName], "Format: 1", "Format: 2", 1), "newer bulkhead"},
			{copyName, `{"format":2,"sealed":1}`, "newer bulkhead"},
		} {
			dir := dirWith(t, first.dir, append(pemNames[:3:3], keyFileName, copyName)...)
			must(t, os.WriteFile(pkiFile(dir, bad.name), []byte(bad.content), 0o600))
			had := files(t, dir)
			_, err := c.try(dir, "")
			if wantError(t, err, bad.name, bad.want); !maps.Equal(had, files(t, dir)) {
				t.Errorf("%v, and yet the files changed", err)
			}
		}
	})
}

func TestARunningHost(t *testing.T) {
	run(t, "writes a removed cluster key again", func(t *testing.T, c *cluster) {
		h := c.start(t.TempDir())
		want := files(t, h.dir)[keyFileName]
		must(t, os.Remove(KeyFile(h.dir)))
		if settle(); files(t, h.dir)[keyFileName] != want {
			t.Error("it is lost")
		}
	})
	run(t, "stops at a keyring that it can't open", func(t *testing.T, c *cluster) {
		h, other := c.start(t.TempDir()), newCluster(t)
		other.start(t.TempDir())
		c.put(RecordKey(prefix), other.record())
		if settle(); h.ended.Load() == nil || !bytes.Equal(c.record(), other.record()) {
			t.Error("it goes on, or has replaced the record")
		}
	})
	run(t, "tells the others whether it seals", func(t *testing.T, c *cluster) {
		h := c.start(t.TempDir())
		other := c.start(dirWith(t, h.dir, keyFileName))
		other.Declare(true)
		for want, seals := range []bool{false, true} {
			h.Declare(seals)
			settle()
			if names, err := other.Sealers(t.Context()); err != nil || len(names) != want {
				t.Errorf("got %q, %v", names, err)
			}
		}
	})
	run(t, "renews its CA", func(t *testing.T, c *cluster) {
		h := c.start(t.TempDir())
		before, _ := h.Keys().Current(Authority)
		h.stop()
		time.Sleep(authorityLifetime - renewBefore - time.Minute)
		h = c.start(h.dir)
		time.Sleep(2 * time.Minute)
		after, _ := h.Keys().Current(Authority)
		if after.ID != before.ID || !after.cert.NotAfter.After(before.cert.NotAfter) || !bytes.Equal(after.cert.RawSubject, before.cert.RawSubject) {
			t.Errorf("%s ends on %s", after.cert.Subject, after.cert.NotAfter)
		}
	})
}

func TestTheRecordRevealsNoKey(t *testing.T) {
	run(t, "", func(t *testing.T, c *cluster) {
		h := c.start(t.TempDir())
		record, err := ParseRecord(c.record())
		must(t, err)
		visible := slices.Concat(append(slices.Collect(maps.Values(record.Invitations)), c.record(), record.Sealed)...)
		for _, key := range h.Keys().contents.Keys {
			if bytes.Contains(visible, key.Secret) || bytes.Contains(visible, base64.StdEncoding.AppendEncode(nil, key.Secret)) {
				t.Errorf("the %s key is in the clear", key.Kind)
			}
		}
		cluster, _ := h.Keys().Current(Cluster)
		record.Sealed[len(record.Sealed)/2]++
		_, err = record.Open(cluster)
		wantError(t, err, "damaged")
	})
}

func TestJoinsAgreeInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	states := slices.Repeat([]*Keys{freeze(contents{})}, 3)
	for range 200 {
		i := random.IntN(len(states))
		switch random.IntN(4) {
		case 0:
			states[i] = states[i].add(randomKey(Sealing), Staged)
		case 1:
			states[i] = states[i].move(Adopted+State(random.IntN(2)), func(Key) bool { return random.IntN(8) == 0 })
		default:
			states[i] = states[i].join(states[random.IntN(len(states))])
		}
		a, b, c := states[0], states[1], states[2]
		if all := a.join(b).join(c); all.digest != c.join(b.join(a)).digest || all.join(b).digest != all.digest {
			t.Fatal("the order mattered")
		}
	}
}
