package keyring

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	secretBytes = 32
	idBytes     = 8

	authorityName     = "bulkhead-ca"
	authorityLifetime = 3650 * 24 * time.Hour
	// renewBefore leaves the CA longer than any certificate that it issues.
	renewBefore = 2 * 365 * 24 * time.Hour
	// backdate covers clients whose clocks run behind.
	backdate = time.Hour
)

// derive makes one key for each purpose of a secret, none of which reveals it or the others.
func derive(secret []byte, purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, secret, nil, "bulkhead keyring 1 "+purpose, secretBytes) // The length is allowed.
	return key
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

func secretKey(kind Kind, secret []byte) Key {
	return Key{Kind: kind, ID: hex.EncodeToString(derive(secret, "id")[:idBytes]), Created: now(), Secret: secret}
}

func randomKey(kind Kind) Key {
	secret := make([]byte, secretBytes)
	_, _ = rand.Read(secret) // It never fails.
	return secretKey(kind, secret)
}

func privateKey(kind Kind, signer crypto.Signer) (Key, error) {
	private, err := x509.MarshalPKCS8PrivateKey(signer)
	if err != nil {
		return Key{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	sum := sha256.Sum256(public)
	return Key{Kind: kind, ID: hex.EncodeToString(sum[:idBytes]), Created: now(), Secret: private, signer: signer}, err
}

// invitationOf is what only the holder of a private key can know.
func invitationOf(key Key) Key { return secretKey(invitation, derive(key.Secret, "invitation")) }

func generate(kind Kind) (Key, error) {
	if kind != Authority && kind != Account {
		return randomKey(kind), nil
	}
	signer, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Key{}, err
	}
	return privateKey(kind, signer)
}

// generateSuccessor gives a CA a name of its own, since clients find an issuer by its name.
func generateSuccessor(kind Kind) (Key, error) {
	key, err := generate(kind)
	if err != nil || kind != Authority {
		return key, err
	}
	return certify(key, &x509.Certificate{Subject: pkix.Name{CommonName: authorityName + "-" + key.ID}})
}

// certify signs a CA's certificate with its own key. It keeps the name of an earlier one, if there is
// one, so that what that has issued stays valid.
func certify(key Key, earlier *x509.Certificate) (Key, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: authorityName},
		NotBefore:             now().Add(-backdate),
		NotAfter:              now().Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	if earlier != nil {
		template.Subject, template.RawSubject = earlier.Subject, earlier.RawSubject
		template.SubjectKeyId = earlier.SubjectKeyId
	}
	var err error
	key.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.signer.Public(), key.signer)
	if err != nil {
		return Key{}, fmt.Errorf("signing the CA's certificate: %w", err)
	}
	key.cert, err = x509.ParseCertificate(key.Certificate)
	return key, err
}

// homeMade is false for an operator's CA, whose lifetime is the operator's choice.
func homeMade(cert *x509.Certificate) bool {
	return strings.HasPrefix(cert.Subject.CommonName, authorityName)
}

// renewed signs the current CA again if its end is near.
func (k *Keys) renewed() (*Keys, error) {
	key, found := k.Current(Authority)
	if !found || !homeMade(key.cert) || time.Until(key.cert.NotAfter) > renewBefore {
		return k, nil
	}
	key, err := certify(key, key.cert)
	if err != nil {
		return nil, err
	}
	key.Changed = k.tick()
	return k.with(key), nil
}

// parse fills in what is not stored.
func (k *Key) parse() (err error) {
	switch {
	case k.State == Dropped, stagedCluster(*k):
		return nil
	case k.Kind != Authority && k.Kind != Account:
		if len(k.Secret) != secretBytes {
			return errors.New("a key has the wrong length")
		}
		return nil
	}
	private, err := x509.ParsePKCS8PrivateKey(k.Secret)
	signer, signs := private.(crypto.Signer)
	if err != nil || !signs {
		return errors.New("a private key can't be read")
	}
	if k.signer = signer; k.Kind == Authority {
		k.cert, err = x509.ParseCertificate(k.Certificate)
	}
	return err
}
