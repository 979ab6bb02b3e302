// Behind a proxy, `/replwatch` must become `/replwatch/` for relative links to work. This is inline, since until then no
// script file loads. It asks first, in case the proxy would only send the browser back.
if (!location.pathname.endsWith("/")) {
  const folder = `${location.origin}${location.pathname}/`;
  void fetch(folder, { redirect: "error" }).then(
    (reply) => reply.ok && location.replace(folder + location.search + location.hash),
  );
}
