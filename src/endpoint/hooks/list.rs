use std::{panic::Location, sync::Arc};

use super::{awaited::AsyncHook, blocking::BlockingHook, failure::HookSite};

/// The hooks that a builder has been given. Its clones share each hook.
#[derive(Clone, Default)]
pub(crate) struct HookList {
    pub(super) awaited: Vec<Arc<AsyncHook>>,
    before_scrape: Vec<Arc<BlockingHook>>,
    merge_text: Vec<Arc<BlockingHook>>,
}

impl HookList {
    #[track_caller]
    pub(crate) fn before_scrape(&mut self, mut hook: impl FnMut() + Send + 'static) {
        let site = HookSite { setter: "before_scrape", location: Location::caller() };
        let hook = move || {
            hook();
            None
        };
        self.before_scrape.push(BlockingHook::new(site, Box::new(hook)));
    }

    #[track_caller]
    pub(crate) fn before_scrape_async<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        hook: impl Fn() -> F + Send + Sync + 'static,
    ) {
        let site = HookSite { setter: "before_scrape_async", location: Location::caller() };
        self.awaited
            .push(Arc::new(AsyncHook { site, function: Box::new(move || Box::pin(hook())) }));
    }

    #[track_caller]
    pub(crate) fn merge_text(&mut self, mut text: impl FnMut() -> String + Send + 'static) {
        let site = HookSite { setter: "merge_text", location: Location::caller() };
        self.merge_text.push(BlockingHook::new(site, Box::new(move || Some(text()))));
    }

    /// The name of a builder method that has added a hook, if there is any hook.
    pub(crate) fn any_setter(&self) -> Option<&'static str> {
        let awaited = self.awaited.iter().map(|hook| hook.site);
        self.blocking().map(|hook| hook.site).chain(awaited).next().map(|site| site.setter)
    }

    /// The hooks that are plain functions, in the order in which they run. Those of `merge_text`
    /// come last, so that their texts show what the other hooks have set.
    pub(super) fn blocking(&self) -> impl Iterator<Item = &Arc<BlockingHook>> {
        self.before_scrape.iter().chain(&self.merge_text)
    }
}
