//! Tests builds that fail or are killed at each file system call in turn.

use std::fs;
use std::path::Path;

use libc::{EINVAL, EIO, ENOLCK, ENOSPC, EROFS};

use crate::supervisor::Verdict::{self, Allow, Fail, Kill};
use crate::supervisor::{Step, supervise};
use crate::support::{Folder, Snapshot, gzip};

const CALL: &str = "compile text in --split valid=v --vocab words --threads 1 -o";

/// Returns a folder with the datasets `old` and `new`, and the inputs of `new`.
fn prepared() -> Folder {
    let folder = Folder::with("in/a", "a b\n");
    folder.write("in/b", gzip("b c\n"));
    folder.write("v", "c\n");
    folder.write("words", "a\nb\n");
    folder.ok(&format!("{CALL} old"));
    folder.write("in/a", "b a\n");
    folder.ok(&format!("{CALL} new"));
    folder
}

/// Empties `top`, then restores `top/out` from the snapshot `out`, if there is one.
fn reset(folder: &Folder, out: Option<&Snapshot>) {
    _ = fs::remove_dir_all(folder.path("top"));
    for (path, bytes) in out.into_iter().flatten() {
        bytes.iter().for_each(|bytes| folder.write(&format!("top/out/{}", path.display()), bytes));
    }
}

/// Simulates NFS, which cannot exchange two folders atomically.
fn as_nfs(step: &Step) -> Verdict {
    if step.call == "exchange" { Fail(EINVAL) } else { Allow }
}

/// Injects `failure` at each step that `is_eligible` accepts, one step per run. Returns the number
/// of such steps.
fn try_each_step(
    replaces: bool,
    system: fn(&Step) -> Verdict,
    is_eligible: fn(&Step) -> bool,
    failure: Verdict,
) -> usize {
    let folder = prepared();
    let old = replaces.then(|| folder.snapshot("old"));
    let new = Some(folder.snapshot("new"));
    let found = |name| folder.path(name).exists().then(|| folder.snapshot(name));
    for moment in 0.. {
        reset(&folder, old.as_ref());
        let mut passed = 0;
        let mut hit = None;
        let run = supervise(folder.command(&format!("{CALL} top/out")), |step| {
            passed += usize::from(is_eligible(&step) && system(&step) == Allow);
            if passed <= moment || hit.is_some() {
                return system(&step);
            }
            hit = Some(step);
            failure
        });
        let said = String::from_utf8(run.stderr).unwrap();
        let out = found("top/out");
        let about = format!("{failure:?} at {hit:?}: {said}");
        match run.status.code() {
            Some(0) => assert!(out == new, "{about}"),
            Some(1) => assert!(said.contains("error: ") && (out == old || out == new), "{about}"),
            _ => {
                let is_aside = out.is_none() && found("top/.shardc-out/old") == old;
                assert!(failure == Kill && (out == old || out == new || is_aside), "{about}");
            }
        }
        // Even a call whose inputs are missing repairs the output.
        assert_eq!(folder.run("compile text gone -o top/out", b"").status.code(), Some(1));
        assert!(found("top/out") == out.or(old.clone()), "{about}");
        // Only finished pieces may remain, and repeating the call resumes from them.
        if folder.path("top/.shardc-out").exists() {
            assert!(folder.has_only_kept_pieces("top/.shardc-out"), "{about}");
            folder.ok(&format!("{CALL} top/out"));
            assert!(found("top/out") == new && found("top/.shardc-out").is_none(), "{about}");
        }
        if hit.is_none() {
            return moment;
        }
    }
    unreachable!()
}

#[test]
fn any_step_may_fail() {
    assert!(try_each_step(true, |_| Allow, |_| true, Fail(EIO)) > 200);
}

#[test]
fn any_write_of_a_first_build_may_find_the_disk_full() {
    assert!(try_each_step(false, |_| Allow, |step| step.is_change, Fail(ENOSPC)) > 40);
}

#[test]
fn a_kill_may_come_before_any_change() {
    assert!(try_each_step(true, |_| Allow, |step| step.is_change, Kill) > 50);
}

#[test]
fn without_atomic_exchange_the_old_dataset_is_moved_aside() {
    for failure in [Kill, Fail(EIO)] {
        let is_late = |step: &Step| ["rename", "remove", "sync"].contains(&step.call);
        assert!(try_each_step(true, as_nfs, is_late, failure) > 20);
    }
    // Neither the new dataset nor the old one can be moved into place.
    let folder = prepared();
    reset(&folder, Some(&folder.snapshot("old")));
    let mut is_aside = false;
    let run = supervise(folder.command(&format!("{CALL} top/out")), |step| {
        let verdict = if is_aside && step.call == "rename" { Fail(EIO) } else { as_nfs(&step) };
        is_aside |= step.call == "rename" && step.path == Path::new("top/out");
        verdict
    });
    assert_eq!(run.status.code(), Some(1));
    folder.fails(1, "head top/out", &["top/.shardc-out/old", "moves it back"]);
    let notes = folder.ok(&format!("{CALL} top/out")).1;
    assert!(notes.contains("restored") && notes.contains("changed: in/a"), "{notes}");
}

#[test]
fn a_filter_or_an_export_of_token_files_leaves_the_old_output_or_the_new() {
    let folder = Folder::with("text", "a b\nb c\na b\n");
    folder.ok("compile text text -o data");
    folder.ok("compile text text -o other --max-words 1");
    let calls = ["filter {} --dedup near --threads 1 -o", "export {} --format megatron -o"];
    for (call, failure) in calls.iter().flat_map(|call| [(call, Kill), (call, Fail(EIO))]) {
        let [old_call, new_call] =
            ["other", "data"].map(|data| format!("{} out", call.replace("{}", data)));
        _ = fs::remove_dir_all(folder.path("out"));
        folder.ok(&new_call);
        let new = folder.snapshot("out");
        for moment in 0.. {
            folder.ok(&old_call);
            assert!(!folder.path(".shardc-out").exists());
            let old = folder.snapshot("out");
            let mut changes = 0;
            let run = supervise(folder.command(&new_call), |step| {
                changes += usize::from(step.is_change);
                if step.is_change && changes == moment + 1 { failure } else { Allow }
            });
            let out = folder.snapshot("out");
            assert!(out == new || out == old && !run.status.success(), "{call} at {moment}");
            if changes <= moment {
                assert!(old != new && moment > 10);
                break;
            }
        }
    }
}

#[test]
fn all_is_synced_before_it_is_published_and_that_before_the_old_is_deleted() {
    let folder = prepared();
    let mut steps = Vec::new();
    reset(&folder, Some(&folder.snapshot("old")));
    supervise(folder.command(&format!("{CALL} top/out")), |step| {
        steps.extend(Some(step).filter(|step| step.is_change));
        Allow
    });
    let (before, after) = steps.split_at(steps.iter().position(|s| s.call == "exchange").unwrap());
    // Shards are written elsewhere, and linked into place before any folder is synced.
    let is_shard = |path: &Path| path.extension().is_some() && !path.starts_with("tables");
    let is_move = |step: &Step| step.call == "link" && step.path.extension().is_some();
    let moves = Vec::from_iter((0..before.len()).filter(|&at| is_move(&before[at])));
    for &at in &moves {
        let last = before[..at].iter().rfind(|step| step.path == before[at].path);
        assert_eq!(last.map(|step| step.call), Some("sync"), "{:?}", before[at]);
    }
    let (shards, others): (Vec<_>, Vec<_>) = (folder.snapshot("new").into_keys())
        .partition(|name| is_shard(name) && name.components().count() == 2);
    assert_eq!((moves.len(), shards.len()), (2, 2));
    for split in ["train", "valid"].map(|name| after[0].path.join(name)) {
        assert!(before[moves[1]..].iter().any(|step| step.call == "sync" && step.path == split));
    }
    for name in others {
        let path = after[0].path.join(&name);
        let is_own = |step: &&Step| step.path == path || step.path.parent() == Some(&path);
        let last = before.iter().filter(|s| s.call != "sync" || s.path == path).rfind(is_own);
        assert_eq!(last.map(|step| step.call), Some("sync"), "{name:?}");
    }
    assert_eq!((after[1].call, &*after[1].path), ("sync", Path::new("top")));
}

#[test]
fn a_dataset_on_a_read_only_disk_can_be_up_to_date() {
    let folder = prepared();
    let run = |out| {
        let command = folder.command(&format!("{CALL} {out}"));
        let run = supervise(command, |step| if step.is_change { Fail(EROFS) } else { Allow });
        String::from_utf8([run.stdout, run.stderr].concat()).unwrap()
    };
    fs::remove_file(folder.path("new/.stamp")).unwrap();
    assert!(run("new").contains("up to date"));
    assert!(["old", "absent"].map(run).iter().all(|said| said.contains("Read-only file system")));
}

#[test]
fn without_locks_a_build_goes_on_and_clears_nothing() {
    let folder = prepared();
    folder.write(".shardc-old/build-of-another/file", "");
    let command = folder.command(&format!("{CALL} old"));
    let run = supervise(command, |step| if step.call == "lock" { Fail(ENOLCK) } else { Allow });
    assert!(String::from_utf8(run.stderr).unwrap().contains("has no locks"));
    assert!(folder.snapshot("old") == folder.snapshot("new"));
    assert!(folder.path(".shardc-old/build-of-another/file").exists());
}
