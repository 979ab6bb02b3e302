use super::*;

/// As the first release wrote it. Every later one must resume it.
const SAMPLE: &str = include_str!("sample-v1.jsonl");

fn identity() -> Identity {
    Identity { cluster: "lab".to_owned(), scope: "d.t".to_owned() }
}

fn refusal(text: &str, identity: &Identity) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    std::fs::write(&path, text).unwrap();
    let error = Journal::open(&path, identity).err().expect("the file is refused");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), text, "a refused file is left alone");
    format!("{error:#}")
}

#[test]
fn the_sample_resumes_at_its_znode_step() {
    let (plan, progress) = read(SAMPLE.as_bytes(), &identity()).unwrap().0.unfinished.unwrap();
    let items = plan.jobs[0].items(&plan.accepted);
    let next = items.iter().find(|item| progress.state(0, item.number) != State::Done).unwrap();
    assert!(next.node().is_none(), "{:?}", next.step);
    assert!(matches!(progress.state(0, next.number), State::Started { zxid_before: Some(_) }));
}

#[test]
fn a_journal_may_end_at_any_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let plan = decode(SAMPLE.lines().next().unwrap().as_bytes()).unwrap();
    for length in (0..40).chain((40..SAMPLE.len()).step_by(199)) {
        std::fs::write(&path, &SAMPLE.as_bytes()[..length]).unwrap();
        let (journal, contents) = Journal::open(&path, &identity()).unwrap().unwrap();
        assert_eq!(contents.unfinished.is_some(), SAMPLE.as_bytes()[..length].contains(&b'\n'));
        journal.append(&plan).unwrap();
        journal.append(&Event::Finished).unwrap();
        let text = std::fs::read(&path).unwrap();
        assert!(read(text.as_slice(), &identity()).unwrap().0.unfinished.is_none());
    }
}

#[test]
fn a_new_journal_is_private_and_locked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let first = Journal::open(&path, &identity()).unwrap();
    assert!(first.is_some() && Journal::open(&path, &identity()).unwrap().is_none());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o666)).unwrap();
    assert!(Journal::open(&path, &identity()).is_err());
}

#[test]
fn other_files_are_refused() {
    assert!(refusal("clusters: []", &identity()).contains("not a journal"));
    assert!(refusal(&SAMPLE.replacen(r#""version":1"#, r#""version":2"#, 1), &identity()).contains("newer"));
    assert!(refusal(&SAMPLE.replacen('\n', "\n{\n", 1), &identity()).contains("line 2: it is damaged"));
    for other in
        [Identity { cluster: "prod".into(), ..identity() }, Identity { scope: "d.u".into(), ..identity() }]
    {
        assert!(refusal(SAMPLE, &other).contains("it is for d.t on the cluster lab"));
    }
}
