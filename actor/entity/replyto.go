package entity

import (
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A send from a workflow may name the step that waits for it. Its answer is a send too, in the commit that removes it
// from its inbox. So the step is answered exactly once, with no receipt that could expire.

// answerStep adds the answer to a turn that has closed. A refusal is an answer too, so such a turn is discarded but for
// its delivery, and no longer counts as failed.
func (t *turn) answerStep() {
	c := t.call
	if c.op != opDeliver || c.stored.replyTo == nil || t.handler == nil {
		return
	}
	answer := &storev1.Mail{Value: &storev1.Value{Encoding: storev1.Encoding(t.reply.encoding), Data: t.reply.data}}
	if t.err != nil {
		refusal := refusalIn(t.err)
		if refusal == nil || isPanic(t.err) {
			return
		}
		answer = &storev1.Mail{Error: records.ErrorOf(t.err.Error(), refusal.Message, new(int64(refusal.Code)))}
		delivered := t.changes.stored.Delivered
		t.changes = new(effects)
		t.changes.stored.Delivered = delivered
		t.next, t.err = nil, nil
	}
	t.sendAnswer(t.changes, c.stored.replyTo, answer)
}

// answerDropped tells a step that its send will have no turn, and why.
func (t *turn) answerDropped(send *storev1.Message, why string) {
	if send.GetReplyTo() != nil {
		answer := &storev1.Mail{Error: records.ErrorOf(why, "", nil)}
		t.sendAnswer(t.needEffects(), send.GetReplyTo(), answer)
	}
}

func (t *turn) sendAnswer(x *effects, to *storev1.ReplyTo, answer *storev1.Mail) {
	answer.Token = to.GetToken()
	c := &call{
		op: opSend, to: newTarget(kindID{name: to.GetKind()}, resident.AnswerMethod), key: string(to.GetKey()),
		body: value{data: records.Encode(answer), encoding: codec.Protobuf}, from: t.host.ctx, parent: t,
	}
	t.passTrace(c)
	x.sends = append(x.sends, c)
	x.stored.Sends = append(x.stored.Sends, c.toStore(t.host.kind.client, "", nil))
}
