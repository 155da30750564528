//! The user's tree stays as it is, and what misfire leaves in it is no part of the next change.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;

use super::{against_main, shell_change};
use crate::support::{Project, Ran};

const CHECK: &str = ". ./lib.sh; [ $n = 2 ]\n";

#[test]
fn a_path_through_a_symlink_leads_to_the_copy() {
    let test = "touch \"$1/a\" \"$THERE/b\"; make -s; . \"$1/lib.sh\"; [ $n = 2 ]\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    project
        .write("tests/Makefile", "")
        .write("Makefile", "all:\n\ttouch '$(PWD)/c'\n");
    let link = project.outside("a link");
    symlink(project.root(), &link).unwrap();
    let before = project.snapshot();
    let mut command =
        project.misfire_command(&["prove", "--base=main", "--runs=1", "--guard=change"]);
    command
        .args(["--test-path=Makefile", "--", "sh", "test_lib.sh"])
        .arg(&link);
    Ran::of(command.env("PWD", &link).env("THERE", &link)).exits(0);
    assert_eq!(project.snapshot(), before);
}

#[test]
fn git_in_the_copy_never_finds_a_repository_around_it() {
    let (project, around) = (Project::empty(), Project::empty());
    around
        .write("work", "committed")
        .commit("base")
        .write("work", "not yet committed");
    project
        .write("lib.sh", "n=2\n")
        .write("test_lib.sh", format!("git reset --hard; {CHECK}"));
    project.write(
        "misfire.toml",
        "[[guard]]\nname = 'g'\nfile = 'lib.sh'\nfind = '2'\nreplace = '1'\n",
    );
    let mut command = project.misfire_command(&["prove", "--runs=1", "--", "sh", "test_lib.sh"]);
    Ran::of(command.env("MISFIRE_SCRATCH", around.root().join("copies"))).exits(0);
    assert_eq!(around.read("work"), "not yet committed");
}

#[test]
fn reports_and_copies_in_the_project_are_no_part_of_the_change() {
    let project = shell_change("n=1\n:\nm=1\n", "n=2\n:\nm=2\n", CHECK);
    project
        .write("yarn.lock", "new")
        .write("run.log", "old words")
        .write("a.out", b"\x7fELF");
    for shard in [1, 2] {
        let mut command = project.misfire_command(&["prove", "--base=main", "--runs=1"]);
        command.arg(format!("--shard={shard}/2")).arg("--json");
        for format in ["html", "markdown", "junit", "stryker"] {
            command.arg(format!("--report={format}={shard}.{format}"));
        }
        command
            .arg(format!("--report=github={shard}.txt"))
            .args(["--", "sh", "test_lib.sh"]);
        let output = File::create(project.root().join(format!("{shard}.json"))).unwrap();
        Ran::of(command.env("MISFIRE_SCRATCH", "copies").stdout(output)).exits(0);
    }
    let merged = project
        .misfire(&["merge", "--json", "1.json", "2.json"])
        .exits(0);
    assert_eq!(
        merged.verdicts("guards"),
        ["change pinned", "lib.sh:1 pinned", "lib.sh:3 unpinned"]
    );
}

#[test]
fn a_command_that_deletes_its_files_deletes_only_the_copies() {
    let test = ". ./lib.sh; [ $n = 2 ] || { rm -r .git kept lib.sh; false; }\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    project.write("kept/README.md", "words");
    let before = project.snapshot();
    against_main(&project, &["--", "sh", "test_lib.sh"]).exits(0);
    assert_eq!(project.snapshot(), before);
    assert_eq!(project.git(&["log", "--format=%s"]), "base");
}

#[test]
fn a_command_runs_in_the_copy_of_the_current_folder() {
    let project = Project::empty();
    project.write("app/lib.sh", "n=1\n").commit("base");
    project
        .write("app/lib.sh", "n=2\n")
        .write("app/test_lib.sh", CHECK);
    let mut command = project.misfire_command(&["prove", "--json", "--base=main", "--runs=1"]);
    command
        .args(["--", "sh", "test_lib.sh"])
        .current_dir(project.root().join("app"));
    assert_eq!(
        Ran::of(&mut command).exits(0).guard("change")["file"],
        "app/lib.sh"
    );
}

#[test]
fn a_run_that_is_killed_under_a_revert_affects_neither_the_tree_nor_the_next_run() {
    let test = ". ./lib.sh; [ $n = 2 ] && exit; [ -p \"$1\" ] || exit 1\n\
                trap '' TERM; exec > \"$1\"; echo reverted; exec sleep 600\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    let (before, pipe) = (project.snapshot(), project.outside("pipe"));
    Ran::of(project.command("mkfifo").arg(&pipe)).exits(0);
    let command = ["--", "sh", "test_lib.sh", pipe.to_str().unwrap()];
    let mut prove =
        project.misfire_command(&["prove", "--base=main", "--runs=1", "--timeout=500s"]);
    let mut prove = prove.args(command).spawn().unwrap();
    let mut said = BufReader::new(File::open(&pipe).unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "reverted");
    prove.kill().unwrap();
    prove.wait().unwrap();
    // The pipe ends only once the reverted run is gone.
    assert!(said.next().is_none());
    assert_eq!(project.snapshot(), before);
    std::fs::remove_file(&pipe).unwrap();
    against_main(&project, &command).exits(0);
}
