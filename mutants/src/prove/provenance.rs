//! Records which commit was tested and which shard this is, so that `merge` can check the shards.

use std::path::Path;

use crate::backend::Session;
use crate::digest::digest;
use crate::exec::Tool;
use crate::git::{Repo, top_folder};
use crate::lang::bytes_of;
use crate::report::Report;

pub fn record(session: &Session, report: &mut Report) {
    let options = session.options;
    report.shard = options.shard;
    if options.shard.is_some() {
        let guards = session.all_guards();
        let allowed = guards.iter().filter(|name| options.allows_guard(name));
        report.work = Some(digest(allowed.chain([&options.test_selection])));
        report.uncommitted = uncommitted_edits(&options.project);
    }
    if options.reports_commit && top_folder(&options.project).is_some() {
        let git =
            Tool::new("git", &options.project).args(["rev-parse", "--verify", "--quiet", "HEAD"]);
        let output = session.runner.capture(&git).ok().filter(|it| it.success);
        report.commit = output.map(|output| output.stdout.trim().to_owned());
    }
}

/// New files do not count, since an earlier shard may have written its report in the project.
fn uncommitted_edits(project: &Path) -> Option<String> {
    let change = Repo::discover(project).ok()?.change("HEAD").ok()?;
    let edited = change.files.iter().filter(|file| file.old.is_some());
    let parts = Vec::from_iter(edited.flat_map(|file| {
        let path = file.path().as_os_str().as_encoded_bytes();
        [path, bytes_of(&file.new)]
    }));
    (!parts.is_empty()).then(|| digest(parts))
}
