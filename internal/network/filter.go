package network

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// proxyPort is where the hub hands over every TCP connection that a guest opens.
const proxyPort = 1

// Offsets into an IPv4 header and an ICMP error.
const (
	ipFragment    = 6
	ipChecksum    = 10
	ipSource      = 12
	ipDestination = 16
	icmpChecksum  = 2
	icmpQuote     = 8
)

// installFilter gives the hub its rules, which are the same for any number of
// links and track no connections:
//
//	prerouting:  iif lo accept
//	             ip saddr != GUEST drop; ip hdrlength != 5 drop; fragments drop
//	             ip saddr set iifgroup
//	             tcp tproxy to NODE:proxyPort
//	forward:     drop
//	postrouting: oif lo accept
//	             ip daddr set GUEST
//	             icmp quoted saddr set GUEST
func installFilter(ns netns.NsHandle) error {
	conn, err := nftables.New(nftables.WithNetNSFd(int(ns)))
	if err != nil {
		return err
	}
	conn.FlushRuleset()
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "hutch"})
	chain := func(name string, hook *nftables.ChainHook, rules ...[]expr.Any) {
		// Ahead of reassembly, which would mix the fragments of different guests.
		priority := new(*nftables.ChainPriorityConntrackDefrag - 1)
		c := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: priority})
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: c, Exprs: rule})
		}
	}
	accept := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop := []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}
	loopback := binary.NativeEndian.AppendUint32(nil, loopbackIndex)
	guest := &expr.Immediate{Register: 1, Data: guestAddr.AsSlice()}

	chain("prerouting", nftables.ChainHookPrerouting,
		slices.Concat(metaIs(expr.MetaKeyIIF, loopback...), accept),
		slices.Concat(headerIsNot(ipSource, guestAddr.AsSlice(), []byte{0xff, 0xff, 0xff, 0xff}), drop),
		slices.Concat(headerIsNot(0, []byte{5}, []byte{0x0f}), drop),
		slices.Concat(headerIsNot(ipFragment, []byte{0, 0}, []byte{0x3f, 0xff}), drop),
		[]expr.Any{&expr.Meta{Key: expr.MetaKeyIIFGROUP, Register: 1}, storeAddress(ipSource)},
		append(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP),
			&expr.Immediate{Register: 1, Data: nodeAddr.AsSlice()},
			&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, proxyPort)},
			&expr.TProxy{Family: unix.NFPROTO_IPV4, TableFamily: unix.NFPROTO_IPV4, RegAddr: 1, RegPort: 2}),
	)
	chain("forward", nftables.ChainHookForward, drop)
	chain("postrouting", nftables.ChainHookPostrouting,
		slices.Concat(metaIs(expr.MetaKeyOIF, loopback...), accept),
		[]expr.Any{guest, storeAddress(ipDestination)},
		// A guest heeds an error only if it quotes the guest's own address. The
		// quoted header's checksum stays wrong: nobody checks it, and newer kernels
		// refuse a rule that mends it.
		append(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_ICMP), guest, &expr.Payload{
			OperationType: expr.PayloadWrite, SourceRegister: 1,
			Base: expr.PayloadBaseTransportHeader, Offset: icmpQuote + ipSource, Len: 4,
			CsumType: expr.CsumTypeInet, CsumOffset: icmpChecksum,
		}),
	)
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("installing nftables rules: %w", err)
	}
	return nil
}

func metaIs(key expr.MetaKey, value ...byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: key, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value},
	}
}

func headerIsNot(offset uint32, value, mask []byte) []expr.Any {
	size := uint32(len(mask))
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: mask, Xor: make([]byte, size)},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: value},
	}
}

// storeAddress writes register 1 to the IP header and mends the checksums.
func storeAddress(offset uint32) expr.Any {
	return &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: 1,
		Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4,
		CsumType: expr.CsumTypeInet, CsumOffset: ipChecksum, CsumFlags: unix.NFT_PAYLOAD_L4CSUM_PSEUDOHDR,
	}
}
