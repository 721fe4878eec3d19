// Runs ahead of an agent's page. Its frame has no origin, so the browser's own storage would throw and kill the page.
(() => {
  function storage() {
    const items = Object.create(null);
    const methods = {
      getItem: (key) => items[key] ?? null,
      setItem: (key, value) => void (items[key] = String(value)),
      removeItem: (key) => void delete items[key],
      clear: () => Object.keys(items).forEach(methods.removeItem),
      key: (index) => Object.keys(items)[index] ?? null,
      get length() {
        return Object.keys(items).length;
      },
    };
    return new Proxy(items, {
      get: (_, key) => (key in methods ? methods[key] : items[key]),
      set: (_, key, value) => Reflect.set(items, key, String(value)),
    });
  }
  for (const name of ["localStorage", "sessionStorage"]) {
    Object.defineProperty(window, name, { value: storage(), configurable: true });
  }

  const cookies = new Map();
  Object.defineProperty(document, "cookie", {
    get: () => [...cookies.values()].join("; "),
    set: (text) => {
      const cookie = String(text).split(";")[0].trim();
      cookies.set(cookie.split("=")[0], cookie);
    },
  });

  const report = (text) => parent.postMessage({ pageError: text }, "*");
  const lacking = (element) => `It could not load ${element.getAttribute("src") ?? element.getAttribute("href")}`;
  addEventListener("error", (event) => report(event.message ?? lacking(event.target)), true);
  addEventListener("unhandledrejection", (event) => report(`Uncaught ${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => report(`It has no network here: ${event.blockedURI}`));
  document.currentScript.remove();
})();
