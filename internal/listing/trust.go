package listing

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// Problem is why a listing cannot show that a VM is gone.
type Problem struct {
	Reason  reason.Reason
	Message string
	// Folder is empty where the problem is no one folder's.
	Folder string
	// Subject stays the same for as long as the same thing is wrong.
	Subject string
}

// Notice returns the problem as a Warning about no Node.
func (p *Problem) Notice() reason.Notice {
	return reason.Notice{Reason: p.Reason, Message: p.Message, Subject: p.Subject}
}

// nodeCounts compares the listings with the Nodes. A Ready Node's VM exists, so a
// listing that lacks many of them is wrong.
type nodeCounts struct {
	// covered counts the Nodes, Ready or not, whose VMs the listings should show.
	covered int
	// shown counts Ready Nodes by the folder that shows their VM, and allShown is the sum.
	shown    map[string]int
	allShown int
	// missing counts the other Ready Nodes by the folder that they record. Those
	// under "" count against every folder.
	missing map[string]int
}

func (l *Listings) findProblems(folders []Folder, nodes []Node, trustEmptyFolder bool) {
	for _, node := range nodes {
		if node.Folder != "" && !l.Lists(node.Folder) {
			l.unlisted[node.Folder] = true
		}
	}
	counts := l.count(nodes)
	for _, folder := range folders {
		problem := l.judge(folder, counts, trustEmptyFolder)
		l.problems[folder.ID] = problem
		l.anyFolderProblem = cmp.Or(l.anyFolderProblem, problem)
	}
	if l.anyFolderProblem == nil && counts.allShown == 0 {
		l.anyFolderProblem = &Problem{
			Reason:  reason.ListingUnbelievable,
			Subject: "no Ready Node",
			Message: "This Node records no folder, and no Ready Node's VM is listed to confirm that the folder is the right one, so the Node is kept. " +
				"If its VM is gone, delete the Node yourself.",
		}
	}
}

func (l *Listings) count(nodes []Node) nodeCounts {
	counts := nodeCounts{shown: map[string]int{}, missing: map[string]int{}}
	for _, node := range nodes {
		if !l.Covers(node.Identity) {
			continue
		}
		counts.covered++
		if !node.Ready {
			continue
		}
		found := l.find(node.Identity)
		if found.vm == nil {
			counts.missing[node.Folder]++
			continue
		}
		counts.shown[found.folder]++
		counts.allShown++
	}
	return counts
}

func (l *Listings) judge(folder Folder, counts nodeCounts, trustEmptyFolder bool) *Problem {
	id := folder.ID
	switch {
	case folder.Err != nil:
		return failed(folder)
	case len(folder.VMs) == 0 && !trustEmptyFolder:
		return &Problem{Reason: reason.ListingEmpty, Folder: id, Subject: id, Message: fmt.Sprintf(
			"The listing of folder %s is empty. A wrong folder or missing rights can also give an empty listing, so nothing is deleted because of it. "+
				"Check --folder-id and the role compute.auditor. If the folder really scales to no VMs, set --trust-empty-folder.", id)}
	case counts.covered == 0 && len(l.unlisted) > 0 && !trustEmptyFolder:
		return &Problem{Reason: reason.ListingUnbelievable, Folder: id, Subject: id + " has no Node", Message: fmt.Sprintf(
			"No Node is in folder %s, so there is nothing to do. Set --folder-id to the folders that the Nodes record: %.200s.",
			id, strings.Join(l.Unlisted(), ","))}
	case counts.shown[id] < counts.missing[id]:
		return tooManyMissing(id, counts.shown[id], counts.missing[id])
	case counts.allShown < counts.missing[id]+counts.missing[""]:
		return tooManyMissing(id, counts.allShown, counts.missing[id]+counts.missing[""])
	}
	return nil
}

func failed(folder Folder) *Problem {
	problem := &Problem{Reason: reason.ListingFailed, Folder: folder.ID, Subject: folder.ID, Message: fmt.Sprintf(
		"Cannot list the VMs of folder %s, so none of them counts as gone: %v", folder.ID, folder.Err)}
	if explained, ok := errors.AsType[*inventory.Error](folder.Err); ok {
		problem.Subject += explained.Fix
	}
	return problem
}

func tooManyMissing(folder string, shown, missing int) *Problem {
	return &Problem{Reason: reason.ListingUnbelievable, Folder: folder, Subject: folder, Message: fmt.Sprintf(
		"The listing of folder %s is not trusted, so no VM counts as gone: the VMs of only %d of %d Ready Nodes are listed. "+
			"Check --folder-id and the role compute.auditor. After a mass deletion, this passes once the Nodes turn NotReady.",
		folder, shown, shown+missing)}
}
