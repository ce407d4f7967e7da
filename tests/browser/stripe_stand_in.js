// The little of Stripe.js that the payment page uses. It refuses calls in an order that Stripe's would.
// The test gives it `newToken` and `passChallenge`, which act on the double of Stripe's API.
window.Stripe = (key) => {
  if (!key.startsWith("pk_")) throw new Error("Stripe.js takes a publishable key");
  return {
    elements(options) {
      if (!options.mode || !options.currency) throw new Error("give a mode and a currency");
      const input = Object.assign(document.createElement("input"), { ariaLabel: "Test card" });
      const listeners = {};
      return {
        options,
        input,
        create: () => ({
          on: (name, listener) => (listeners[name] = listener),
          mount(selector) {
            document.querySelector(selector).append(input);
            setTimeout(listeners.ready);
          },
        }),
        async submit() {
          this.isSubmitted = Boolean(input.value);
          return this.isSubmitted ? {} : { error: { message: "Your card number is incomplete." } };
        },
      };
    },
    async createConfirmationToken({ elements, params }) {
      if (!elements.isSubmitted) throw new Error("call elements.submit() first");
      const id = await window.newToken(elements.input.value, elements.options, params.return_url);
      return { confirmationToken: { id } };
    },
    async handleNextAction({ clientSecret }) {
      await window.passChallenge(clientSecret);
      return {};
    },
  };
};
