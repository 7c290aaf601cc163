package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadSession(t *testing.T, s Sessions, key string) []byte {
	t.Helper()
	value, err := s.Load(t.Context(), key)
	require.NoError(t, err)
	return value
}

func TestSessionsBelongToATenant(t *testing.T) {
	s := openTest(t)
	a, b := s.Sessions("a"), s.Sessions("b")
	require.NoError(t, a.Save(t.Context(), "key", []byte("old")))
	require.NoError(t, a.Save(t.Context(), "key", []byte("new")))
	assert.Nil(t, loadSession(t, b, "key"))

	require.NoError(t, b.Save(t.Context(), "key", []byte("theirs")))
	require.NoError(t, s.EraseRecords(t.Context(), "b"))
	assert.Nil(t, loadSession(t, b, "key"))
	assert.Equal(t, "new", string(loadSession(t, a, "key")))

	require.NoError(t, a.Save(t.Context(), "key", nil))
	assert.Nil(t, loadSession(t, a, "key"))
}

func TestSessionsForgetTheOldest(t *testing.T) {
	s := openTest(t)
	advance := movableClock(s)
	sessions := s.Sessions("")
	for i := range 3 {
		require.NoError(t, sessions.Save(t.Context(), fmt.Sprint(i), []byte("x")))
		advance(time.Hour)
	}
	_, err := s.exec(t.Context(), `UPDATE host_sessions SET size = $1`, sessionBytes/2-minSessionBytes)
	require.NoError(t, err)
	require.NoError(t, sessions.Save(t.Context(), "3", []byte("x")))
	assert.Nil(t, loadSession(t, sessions, "0"))
	assert.NotNil(t, loadSession(t, sessions, "1"))

	advance(sessionAge + time.Hour)
	require.NoError(t, sessions.Save(t.Context(), "4", []byte("x")))
	assert.Nil(t, loadSession(t, sessions, "3"))
	assert.NotNil(t, loadSession(t, sessions, "4"))
}

func TestHostEventsKeepTheLatest(t *testing.T) {
	s := openTest(t)
	advance := movableClock(s)
	require.NoError(t, s.NoteHostEvent(t.Context(), "gemini", "/gone", "Stop"))
	advance(sessionAge)
	for _, event := range []string{"Stop", "PreToolUse", "Stop"} {
		advance(time.Minute)
		require.NoError(t, s.NoteHostEvent(t.Context(), "codex", "/p", event))
	}
	seen, err := s.HostEvents(t.Context())
	require.NoError(t, err)
	require.Len(t, seen, 2)
	assert.Equal(t, []string{"Stop", "PreToolUse"}, []string{seen[0].Event, seen[1].Event})
}
