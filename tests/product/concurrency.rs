//! Tests several processes that build the same output, and how builds handle signals.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::Duration;

use shardc::reader::Dataset;

use crate::support::{Folder, corpus, decoded_rows};

/// Starts a build of `out` that holds the lock until its standard input ends.
fn spawn_lock_holder(folder: &Folder, mut command: Command) -> Child {
    let child = command.spawn().unwrap();
    let has_begun = || {
        let work = walkdir::WalkDir::new(folder.path(".shardc-out")).into_iter();
        work.flatten().any(|entry| entry.file_name() == "pipe-0")
    };
    while !has_begun() {
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

/// Starts a build of `out`, and returns once it reports that it is waiting for the lock.
fn spawn_lock_waiter(folder: &Folder, call: &str) -> Child {
    let mut child = folder.command(call).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "waiting for another build of this output\n");
    child
}

fn signal(child: &Child, name: &str) {
    let script = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

#[test]
fn of_eight_ranks_one_builds_and_the_others_use_that() {
    let folder = Folder::with("in", corpus(1, 5000));
    for out in ["new/deep/out", "new/deep/out --min-count 2"] {
        let call = format!("compile text in -o {out}");
        let ranks = Vec::from_iter((0..8).map(|_| folder.command(&call).spawn().unwrap()));
        let runs = Vec::from_iter(ranks.into_iter().map(|rank| rank.wait_with_output().unwrap()));
        assert!(runs.iter().all(|run| run.status.success()), "{runs:?}");
        assert_eq!(runs.iter().filter(|run| run.stdout.ends_with(b"up to date\n")).count(), 7);
        folder.ok("verify new/deep/out");
        assert_eq!(std::fs::read_dir(folder.path("new/deep")).unwrap().count(), 1);
    }
}

#[test]
fn a_waiting_build_takes_over_from_one_that_is_killed() {
    let folder = Folder::with("in", "a\n");
    let mut first = spawn_lock_holder(&folder, folder.command("compile text - -o out"));
    let mut second = spawn_lock_waiter(&folder, "compile text in -o out");
    let mut third = spawn_lock_waiter(&folder, "compile text in -o out");
    signal(&third, "TERM");
    assert_eq!(third.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert!(folder.path(".shardc-out/lock").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(second.wait().unwrap().success());
    assert_eq!(decoded_rows(&Dataset::open(folder.path("out")).unwrap(), "train"), ["a"]);
    assert!(!folder.path(".shardc-out").exists());
}

#[test]
fn a_signal_ends_a_build_with_a_note_on_any_finished_pieces() {
    let folder = Folder::new();
    folder.write("in/a", "a\n".repeat(9));
    folder.write("in/b", b"\xff\n");
    for notes in [0, 1] {
        if notes == 1 {
            folder.fails(1, "compile text in --shard-size 10 -o out", &[]);
        }
        let mut build = spawn_lock_holder(&folder, folder.command("compile text - -o out"));
        signal(&build, "TERM");
        let mut pipe = build.stdin.take().unwrap();
        while pipe.write_all(b"b\n").is_ok() {}
        let said = String::from_utf8(build.wait_with_output().unwrap().stderr).unwrap();
        assert_eq!(said.matches("B) are kept in /").count(), notes, "{said}");
    }
}

#[test]
fn a_signal_ends_a_build_after_it_has_tidied_up_unless_it_is_ignored() {
    let folder = Folder::with("in", "a\n");
    folder.compile_text("in");
    let before = folder.snapshot("");
    let mut build = spawn_lock_holder(&folder, folder.command("compile text - -o out"));
    signal(&build, "TERM");
    let mut pipe = build.stdin.take().unwrap();
    while pipe.write_all(b"b\n").is_ok() {}
    assert_eq!(build.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert!(folder.snapshot("") == before);

    let mut build = spawn_lock_holder(
        &folder,
        folder.command_with_setup("trap '' HUP", "compile text - -o out"),
    );
    signal(&build, "HUP");
    build.stdin.take().unwrap().write_all(b"c\n").unwrap();
    assert!(build.wait().unwrap().success());
}
